// SPDX-License-Identifier: MIT
// Checks the Java binding's promises; or with arguments, times a loop with or without it.
import fixedtime.FixedTimeException;
import fixedtime.Interval;
import fixedtime.Level;
import fixedtime.Options;
import fixedtime.Stalls;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

public final class Binding {
    private static final Duration MILLISECOND = Duration.ofMillis(1);
    private static long sink;

    private Binding() {}

    private static void churn(int turns) {
        long value = turns;
        for (int i = 0; i < turns; i++) {
            value = value * value + 1;
        }
        sink = value;
    }

    private static void sample(boolean protect, int count) {
        Interval loop = Interval.create("loop", Options.budget(Duration.ofNanos(10_000)));
        // In an array, since a boxed 1 is shared and so cached, while each boxed 1000 is not.
        Rows.sample(count / 2, count, each -> new int[] {1 + 999 * each}, turns -> {
            try (Interval.Scope scope = protect ? loop.begin() : null) {
                churn(turns[0]);
            }
        });
    }

    private static void report(Runnable misuse) {
        try {
            misuse.run();
        } catch (FixedTimeException failure) {
            System.out.println(failure.errno() + " " + failure.getMessage());
        } catch (RuntimeException failure) {
            System.out.println(failure.getMessage());
        }
    }

    public static void main(String[] arguments) {
        if (arguments.length > 0) {
            sample(arguments[0].equals("protected"), Integer.parseInt(arguments[1]));
            return;
        }
        Interval test = Interval.create("test", Options.budget(MILLISECOND).perUnit(MILLISECOND).sleep());
        long start = System.nanoTime();
        try (Interval.Scope scope = Interval.lookup("test").begin(49)) {
            throw new ArithmeticException();
        } catch (ArithmeticException expected) {
            System.out.println("padded " + (System.nanoTime() - start >= 50_000_000));
        }
        try (Interval.Scope scope = test.begin()) {
            report(() -> CompletableFuture.runAsync(scope::close).join());
            scope.close();
        }
        report(() -> Interval.create("test", Options.budget(MILLISECOND)));
        report(() -> Interval.create("nap", Options.budget(MILLISECOND).sleep().stalls(Stalls.CREDIT)));
        report(() -> Interval.create("high", Options.budget(MILLISECOND).require(Level.EXCLUSIVE)));
        report(() -> test.begin(Long.MAX_VALUE));
        System.out.println("calls " + test.stats().calls + ", refusals " + test.stats().refusals);
    }
}
