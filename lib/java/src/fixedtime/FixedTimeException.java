// SPDX-License-Identifier: MIT
// A failure of libfixedtime.
package fixedtime;

import java.nio.charset.StandardCharsets;

/** A failure of libfixedtime. The message gives the cause and the mend. */
public final class FixedTimeException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The positive errno value. */
    private final int errno;

    FixedTimeException(int errno, byte[] message) {
        super(new String(message, StandardCharsets.UTF_8));
        this.errno = errno;
    }

    /** Returns the positive errno value, as fixedtime.h lists them. */
    public int errno() {
        return errno;
    }
}
