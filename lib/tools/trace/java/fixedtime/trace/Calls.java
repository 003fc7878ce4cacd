// SPDX-License-Identifier: MIT
// What each traced method calls as it begins and ends.
package fixedtime.trace;

/** Passes calls on to lib/tools/trace/java.c. A method that is no longer wanted stops here. */
public final class Calls {
    private static final int MOST = 1 << 20;
    private static final String[] NAMES = new String[MOST];
    /** By the method's number: its row in the shared table, 0 until its first call, or -1. */
    private static final int[] ROWS = new int[MOST];
    private static int count;

    private Calls() {}

    /** Throws once there are too many methods, and the class is then left as it is. */
    public static synchronized int number(String name) {
        NAMES[count] = name;
        return count++;
    }

    public static void enter(int method) {
        if (ROWS[method] == 0) {
            ROWS[method] = row(NAMES[method]);
        }
        int row = ROWS[method];
        if (row > 0 && !open(row)) {
            ROWS[method] = -1;
        }
    }

    public static void leave(int method, boolean raised) {
        int row = ROWS[method];
        if (row > 0) {
            close(row, raised);
        }
    }

    private static native int row(String name);

    private static native boolean open(int row);

    private static native void close(int row, boolean raised);
}
