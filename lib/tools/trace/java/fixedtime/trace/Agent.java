// SPDX-License-Identifier: MIT
// The entry point of the agent that "fixedtime find" adds to a JVM.
package fixedtime.trace;

import java.io.File;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.net.URL;
import java.net.URLClassLoader;

/** Starts {@link Rewriter} in a class loader of its own: the program may have another Byte Buddy. */
public final class Agent {
    private static final String REWRITER = "fixedtime.trace.Rewriter";

    private Agent() {}

    /** The argument is this jar's path. The manifest has put the jar on the boot class path too. */
    public static void premain(String jar, Instrumentation instrumentation) throws Exception {
        System.load(System.getenv("FIXEDTIME_TRACER"));
        String byteBuddy = System.getProperty("fixedtime.bytebuddy", "/usr/share/java/byte-buddy.jar");
        URL[] jars = {new File(jar).toURI().toURL(), new File(byteBuddy).toURI().toURL()};
        ClassLoader loader = new URLClassLoader(jars, ClassLoader.getPlatformClassLoader()) {
            @Override
            protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
                return name.startsWith(REWRITER) ? findClass(name) : super.loadClass(name, resolve);
            }
        };
        Object rewriter = loader.loadClass(REWRITER).getConstructor().newInstance();
        instrumentation.addTransformer((ClassFileTransformer) rewriter);
    }
}
