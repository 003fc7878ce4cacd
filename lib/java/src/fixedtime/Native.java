// SPDX-License-Identifier: MIT
// Loads libfixedtime-jni and declares its methods, which lib/java/jni.c defines.
package fixedtime;

import java.io.File;
import java.net.URISyntaxException;
import java.nio.charset.StandardCharsets;
import java.security.CodeSource;

final class Native {
    private static final String LIBRARY = "fixedtime-jni";

    static {
        try {
            probe(); // under the helper, the JVM has loaded the library already
        } catch (UnsatisfiedLinkError notYet) {
            load();
        }
    }

    private static void load() {
        String path = System.getProperty("fixedtime.library", besideJar());
        if (path == null) {
            System.loadLibrary(LIBRARY);
        } else {
            System.load(new File(path).getAbsolutePath());
        }
    }

    private Native() {}

    /** From PREFIX/share/java/fixedtime.jar to the library in PREFIX/lib, if it is there. */
    private static String besideJar() {
        CodeSource source = Native.class.getProtectionDomain().getCodeSource();
        try {
            File folder = source == null ? null : new File(source.getLocation().toURI()).getParentFile();
            if (folder == null || !folder.getPath().endsWith("/share/java")) {
                return null;
            }
            File library = new File(folder, "../../lib/" + System.mapLibraryName(LIBRARY));
            return library.exists() ? library.getPath() : null;
        } catch (URISyntaxException | IllegalArgumentException notAFile) {
            return null;
        }
    }

    static byte[] terminated(String name) {
        if (name.indexOf('\0') >= 0) {
            throw new IllegalArgumentException("the name of an interval cannot hold a NUL");
        }
        return (name + '\0').getBytes(StandardCharsets.UTF_8);
    }

    private static native void probe();

    static native long open(byte[] name, long[] options);

    static native void begin(long handle, long length);

    static native void end(long handle, int rehearsalsLeft);

    static native long take(long handle, long length, long[] ticket);

    static native long await(long[] ticket, long spinNanos);

    static native void pin(boolean on);

    static native void stats(long handle, long[] out);

    static native void defineBridge(byte[] code);

    static native byte[] hook(int index);

    static native void showHook(int index, boolean live);
}
