// SPDX-License-Identifier: MIT
// A snapshot of an interval's counters.
package fixedtime;

/** This process's counters for one interval. */
public final class Stats {
    /** The lowest level at which a call has run. */
    public final Level level;
    public final long calls;
    public final long overtimes;
    /** Calls that blocked; counted from isolation up. */
    public final long violations;
    public final long refusals;

    Stats(long handle) {
        long[] values = new long[5];
        Native.stats(handle, values);
        level = Level.values()[(int) values[0]];
        calls = values[1];
        overtimes = values[2];
        violations = values[3];
        refusals = values[4];
    }
}
