// SPDX-License-Identifier: MIT
// An open interval on a virtual thread, which may change carrier whenever it blocks.
package fixedtime;

import java.util.concurrent.TimeUnit;

/**
 * The pad is a deferred one, which leaves the carrier to other virtual threads. An interval that
 * asks for more than a deferred pad gives keeps its carrier, and is padded as on any thread.
 */
final class VirtualCall {
    private static final int TICKET_WORDS = 32; // struct fixed_time_ticket
    /** Longer than it takes to wake a virtual thread, which two other threads have a hand in. */
    private static final long SPIN_NANOS = 500_000;
    private static final ThreadLocal<VirtualCall> INNERMOST = new ThreadLocal<>();

    private final long[] ticket = new long[TICKET_WORDS];
    private final VirtualCall outer = INNERMOST.get();
    private boolean pinned;
    private boolean ownsDeadline;
    /** The System.nanoTime() after which the outermost scope is taken to have been left open by mistake. */
    private long abandonedAt;

    static boolean isNeeded(Thread thread) {
        return thread.getClass().getName().equals("java.lang.VirtualThread");
    }

    void begin(long handle, long length) {
        long now = System.nanoTime();
        long budget = outer != null && outer.pinned ? -1 : Native.take(handle, length, ticket);
        pinned = budget < 0;
        ownsDeadline = outer == null || now - outer.abandonedAt > 0;
        abandonedAt = ownsDeadline ? now + 4 * budget + TimeUnit.SECONDS.toNanos(1) : outer.abandonedAt;
        if (pinned) {
            Native.pin(true);
            try {
                Native.begin(handle, length);
            } catch (FixedTimeException refused) {
                Native.pin(false);
                throw refused;
            }
        }
        INNERMOST.set(this);
    }

    void end(long handle) {
        INNERMOST.set(outer);
        if (pinned) {
            try {
                Interval.end(handle);
            } finally {
                Native.pin(false);
            }
        } else if (ownsDeadline) {
            waitOut();
        }
    }

    /** An interrupt does not end the pad, and is kept for the program. */
    private void waitOut() {
        boolean interrupted = false;
        try {
            for (long wake; (wake = Native.await(ticket, SPIN_NANOS)) != 0; ) {
                try {
                    TimeUnit.NANOSECONDS.sleep(wake - System.nanoTime());
                } catch (InterruptedException early) {
                    interrupted = true;
                }
            }
        } finally {
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
        }
    }
}
