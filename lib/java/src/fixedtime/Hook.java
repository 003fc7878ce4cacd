// SPDX-License-Identifier: MIT
// A java: hook of the policy, and the calls that the agent weaves into its method.
package fixedtime;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Not an API. It is public because the agent and its bridge call it. */
public final class Hook {
    private static final String PREFIX = "java:";
    private static final int EXIT_REFUSED = 2;
    private static final List<Hook> ALL = new ArrayList<>();

    public final int number;
    public final String className;
    public final String methodName;
    private final int indexInPolicy;
    private final String section;
    private final String text;
    private final String place;
    private volatile Interval interval;

    private Hook(int indexInPolicy, String section, String text, String place) {
        this.number = ALL.size();
        this.className = text.substring(PREFIX.length(), text.indexOf('#'));
        this.methodName = text.substring(text.indexOf('#') + 1);
        this.indexInPolicy = indexInPolicy;
        this.section = section;
        this.text = text;
        this.place = place;
    }

    /** Reads the policy. The agent calls it before any class is changed. */
    public static List<Hook> load() {
        for (int index = 0; ; index++) {
            byte[] row = Native.hook(index);
            if (row == null) {
                return ALL;
            }
            String[] fields = new String(row, StandardCharsets.UTF_8).split("\n", 3);
            if (fields[1].startsWith(PREFIX)) {
                ALL.add(new Hook(index, fields[0], fields[1], fields[2]));
                Native.showHook(index, false);
            }
        }
    }

    public static boolean isLoaded() {
        return !ALL.isEmpty();
    }

    /** Once only: the JVM refuses a second class of the bridge's name. */
    public static void defineBridge(byte[] code) {
        Native.defineBridge(code);
    }

    private static void say(String message) {
        new PrintStream(new FileOutputStream(FileDescriptor.err), true).println("fixedtime: " + message);
    }

    /** Halts, since the program could catch an exception and carry on unprotected. */
    public static void die(String message) {
        say(message);
        Runtime.getRuntime().halt(EXIT_REFUSED);
    }

    public void refuse(String cause) {
        die(place + ": cannot hook " + text + ": " + cause);
    }

    /** For a JVM that may be unrelated to the policy, or may load the class later. */
    public void warn(String cause) {
        long process = ProcessHandle.current().pid();
        say(place + ": " + text + " protects nothing in process " + process + " so far: " + cause);
    }

    public void findInterval() {
        interval = Interval.lookup(section);
    }

    public void showLive() {
        Native.showHook(indexInPolicy, true);
    }

    public static Interval.Scope enter(int number) {
        try {
            return ALL.get(number).interval.begin();
        } catch (FixedTimeException refused) {
            die(refused.getMessage());
            throw refused;
        }
    }

    public static void leave(Interval.Scope scope) {
        try {
            scope.close();
        } catch (FixedTimeException failed) {
            die(failed.getMessage());
        }
    }
}
