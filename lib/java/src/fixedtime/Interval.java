// SPDX-License-Identifier: MIT
// The Java binding: an interval for try-with-resources.
package fixedtime;

/**
 * A span of code whose time does not depend on its secrets. Threads may share one.
 *
 * <pre>{@code
 * static final Interval SIGN = Interval.lookup("sign");
 *
 * try (Interval.Scope scope = SIGN.begin()) {
 *     return key.sign(digest);
 * }
 * }</pre>
 */
public final class Interval {
    private static final int REHEARSALS = 4;

    private final long handle;

    private Interval(String name, long[] options) {
        handle = Native.open(Native.terminated(name), options);
    }

    /**
     * Finds a section of the policy file, or an interval created earlier.
     *
     * @throws FixedTimeException if there is none, or its level cannot be met
     */
    public static Interval lookup(String name) {
        return new Interval(name, null);
    }

    /**
     * Creates an interval with no policy file.
     *
     * @throws FixedTimeException if the name is taken, or an option is out of range
     */
    public static Interval create(String name, Options options) {
        return new Interval(name, options.values());
    }

    /**
     * Opens the interval on this thread.
     *
     * @throws FixedTimeException if it cannot be opened; the work must not run then
     */
    public Scope begin() {
        return begin(0);
    }

    /** Likewise, with {@code per_unit} added to the budget for each unit of a public length. */
    public Scope begin(long length) {
        if (length < 0) {
            throw new IllegalArgumentException("the length " + length + " is negative");
        }
        Scope scope = new Scope(); // first, since allocation can fail
        if (scope.virtual == null) {
            Native.begin(handle, length);
        } else {
            scope.virtual.begin(handle, length);
        }
        return scope;
    }

    /** Returns this process's counters. */
    public Stats stats() {
        return new Stats(handle);
    }

    /** One open interval. Close it on the thread that opened it. */
    public final class Scope implements AutoCloseable {
        private final Thread owner = Thread.currentThread();
        private final VirtualCall virtual = VirtualCall.isNeeded(owner) ? new VirtualCall() : null;
        private boolean closed;

        private Scope() {}

        /**
         * Returns at the deadline. A second call does nothing.
         *
         * @throws FixedTimeException if the work blocked under {@code blocking = refuse}
         */
        @Override
        public void close() {
            if (Thread.currentThread() != owner) {
                throw new IllegalStateException("close an interval on the thread that opened it");
            }
            if (closed) {
                return;
            }
            closed = true;
            if (virtual == null) {
                end(handle);
            } else {
                virtual.end(handle);
            }
        }
    }

    static void end(long handle) {
        // One call site, so that the way back from the pad has just run, whatever the work was.
        for (int left = REHEARSALS; left >= 0; left--) {
            Native.end(handle, left);
        }
    }
}
