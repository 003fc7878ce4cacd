// SPDX-License-Identifier: MIT
// Times a loop under the policy's [subject]: Work none|padded A-NS B-NS SAMPLES.
import fixedtime.Interval;
import java.util.function.IntFunction;

public final class Work {
    private static final int CALIBRATION_TURNS = 100_000;
    private static final int TRIALS = 500;
    private static final int MOST_WARM_UP_CALLS = 20_000;
    private static long sink;

    private Work() {}

    private static void churn(int turns) {
        long value = turns;
        for (int i = 0; i < turns; i++) {
            value = value * value + 1;
        }
        sink = value;
    }

    private static double turnsPerNanosecond() {
        long least = Long.MAX_VALUE;
        for (int trial = 0; trial < TRIALS; trial++) {
            long start = System.nanoTime();
            churn(CALIBRATION_TURNS);
            least = Math.min(least, System.nanoTime() - start);
        }
        return (double) CALIBRATION_TURNS / least;
    }

    public static void main(String[] arguments) {
        Interval subject = arguments[0].equals("none") ? null : Interval.lookup("subject");
        double rate = turnsPerNanosecond();
        int count = Integer.parseInt(arguments[3]);
        // In an array, since a small boxed number is shared and so cached, while a large one is not.
        IntFunction<int[]> draw = each -> new int[] {1 + (int) (rate * Long.parseLong(arguments[1 + each]))};
        Rows.sample(Math.min(count / 5, MOST_WARM_UP_CALLS), count, draw, turns -> {
            try (Interval.Scope scope = subject == null ? null : subject.begin()) {
                churn(turns[0]);
            }
        });
    }
}
