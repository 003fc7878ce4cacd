// SPDX-License-Identifier: MIT
// The protection levels, in the order of enum fixed_time_level.
package fixedtime;

/** A protection level. */
public enum Level {
    /** As a requirement, the best available; in counters, no call yet. */
    ANY,
    PADDING,
    ISOLATION,
    EXCLUSIVE,
}
