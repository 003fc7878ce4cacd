// SPDX-License-Identifier: MIT
// A java: hook of the policy, and the calls that the agent weaves into its method.
package fixedtime;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Not an API. It is public because hooked classes of every package call it. */
public final class Hook {
    private static final String PREFIX = "java:";
    private static final int EXIT_REFUSED = 2;
    private static final List<Hook> ALL = new ArrayList<>();

    public final int number;
    public final String className;
    public final String methodName;
    private final int indexInPolicy;
    private final String section;
    private final String opening;
    private volatile Interval interval;

    private Hook(int indexInPolicy, String section, String text, String place) {
        this.number = ALL.size();
        this.className = text.substring(PREFIX.length(), text.indexOf('#'));
        this.methodName = text.substring(text.indexOf('#') + 1);
        this.indexInPolicy = indexInPolicy;
        this.section = section;
        this.opening = place + ": cannot hook " + text;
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

    /** Halts, since the program could catch an exception and carry on unprotected. */
    public static void die(String message) {
        new PrintStream(new FileOutputStream(FileDescriptor.err), true).println("fixedtime: " + message);
        Runtime.getRuntime().halt(EXIT_REFUSED);
    }

    public void refuse(String cause) {
        die(opening + ": " + cause);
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
        } catch (FixedTimeException | IllegalStateException refused) {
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
