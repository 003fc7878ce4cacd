// SPDX-License-Identifier: MIT
// The choices of the policy key "stalls", in the order of enum fixed_time_stalls.
package fixedtime;

/** What becomes of the time that a thread spends waiting for a CPU. */
public enum Stalls {
    /** Credit, or absorb for an interval that sleeps. */
    DEFAULT,
    /** It extends the deadline, until a call is seen to block. */
    CREDIT,
    /** The budget must hold it. */
    ABSORB
}
