// SPDX-License-Identifier: MIT
// The entry point of the agent that the preloaded helper adds to a JVM.
package fixedtime.agent;

import fixedtime.FixedTimeException;
import fixedtime.Hook;
import java.io.File;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.InvocationTargetException;
import java.net.URL;
import java.net.URLClassLoader;

/** Starts {@link Weaver} in a class loader of its own: the program may have another Byte Buddy. */
public final class Agent {
    private static final String BYTE_BUDDY = "/usr/share/java/byte-buddy.jar";

    private Agent() {}

    public static void premain(String modes, Instrumentation instrumentation) {
        // The helper always passes a list. Without it, the agent came from JAVA_TOOL_OPTIONS.
        if (modes == null || !modes.contains(",")) {
            Hook.die("this unit has a drop-in of an earlier version; run \"fixedtime enable --upgrade\"");
        }
        File byteBuddy = new File(System.getProperty("fixedtime.bytebuddy", BYTE_BUDDY));
        if (!byteBuddy.exists()) {
            Hook.die("java: hooks need " + byteBuddy + "; install libbyte-buddy-java");
        }
        try {
            URL[] jars = {Agent.class.getProtectionDomain().getCodeSource().getLocation(), byteBuddy.toURI().toURL()};
            new URLClassLoader(jars, ClassLoader.getPlatformClassLoader())
                    .loadClass("fixedtime.agent.Weaver")
                    .getMethod("start", String.class, Instrumentation.class)
                    .invoke(null, modes, instrumentation);
        } catch (Throwable failure) {
            Throwable cause = failure instanceof InvocationTargetException ? failure.getCause() : failure;
            Hook.die(cause instanceof FixedTimeException ? cause.getMessage() : "the agent cannot start: " + cause);
        }
    }
}
