// SPDX-License-Identifier: MIT
// Checks the Java binding's promises.
import fixedtime.FixedTimeException;
import fixedtime.Interval;
import fixedtime.Level;
import fixedtime.Options;
import fixedtime.Stalls;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;

public final class Binding {
    private static final Duration MILLISECOND = Duration.ofMillis(1);

    private Binding() {}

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
        Interval test =
                Interval.create("test", Options.budget(MILLISECOND).perUnit(MILLISECOND).sleep().rise(false));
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
