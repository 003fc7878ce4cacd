// SPDX-License-Identifier: MIT
// What a hooked method calls, under a name that every class loader can reach.
package java.fixedtime;

import fixedtime.Hook;
import fixedtime.Interval;

/**
 * Not an API. A plug-in's loader may ask its parent for nothing but java.*, as in OSGi, and only
 * the JVM's own loader may define such a class. The agent has it do that.
 */
public final class Bridge {
    private Bridge() {}

    public static Object enter(int number) {
        return Hook.enter(number);
    }

    public static void leave(Object scope) {
        Hook.leave((Interval.Scope) scope);
    }
}
