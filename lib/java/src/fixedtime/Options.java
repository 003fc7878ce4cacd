// SPDX-License-Identifier: MIT
// The settings of an interval that is made in code.
package fixedtime;

import java.time.Duration;

/** The policy file's keys, for {@link Interval#create}. */
public final class Options {
    private final long budgetNanos;
    private long perUnitNanos;
    private long penaltyNanos;
    private long refillNanos;
    private long maxOvertimes;
    private boolean sleeps;
    private boolean rises = true;
    private Level require = Level.ANY;
    private Stalls stalls = Stalls.DEFAULT;

    private Options(Duration budget) {
        budgetNanos = budget.toNanos();
    }

    /** Starts from the longest time that the work may take. */
    public static Options budget(Duration budget) {
        return new Options(budget);
    }

    /** Adds this to the budget for each unit of the public length. */
    public Options perUnit(Duration time) {
        perUnitNanos = time.toNanos();
        return this;
    }

    /** Adds this to the deadline for each interrupt. */
    public Options penalty(Duration time) {
        penaltyNanos = time.toNanos();
        return this;
    }

    /** Adds this to the deadline for each preemption, beside its duration. */
    public Options refill(Duration time) {
        refillNanos = time.toNanos();
        return this;
    }

    /** Refuses service after this many overtimes. */
    public Options maxOvertimes(long count) {
        if (count < 0) {
            throw new IllegalArgumentException("maxOvertimes is negative; 0 never refuses");
        }
        maxOvertimes = count;
        return this;
    }

    /** Sleeps in the pad, which hides latency from remote observers only. */
    public Options sleep() {
        sleeps = true;
        return this;
    }

    /** Makes a lower level an error. */
    public Options require(Level level) {
        require = level;
        return this;
    }

    /** Chooses whether time spent waiting for a CPU extends the deadline. */
    public Options stalls(Stalls choice) {
        stalls = choice;
        return this;
    }

    /** Chooses whether the budget rises after overruns, as it does by default. */
    public Options rise(boolean choice) {
        rises = choice;
        return this;
    }

    long[] values() {
        return new long[] {
            budgetNanos, perUnitNanos, penaltyNanos, refillNanos, maxOvertimes, sleeps ? 1 : 0, require.ordinal(),
            stalls.ordinal(), rises ? 0 : 1,
        };
    }
}
