// SPDX-License-Identifier: MIT
// The sampling loop of the Java leak tests. It prints "class,ns" rows.
import java.util.Random;
import java.util.function.Consumer;
import java.util.function.IntFunction;

final class Rows {
    private Rows() {}

    /** Inputs are made beforehand. The first {@code warmUp} calls, which the JIT compiles, go unprinted. */
    static <T> void sample(int warmUp, int count, IntFunction<T> draw, Consumer<T> work) {
        int[] classes = new Random().ints(count, 0, 2).toArray();
        java.util.List<T> inputs = new java.util.ArrayList<>();
        for (int each : classes) {
            inputs.add(draw.apply(each));
        }
        long[] times = new long[count];
        for (int i = -warmUp; i < count; i++) {
            times[Math.floorMod(i, count)] = time(work, inputs.get(Math.floorMod(i, count)));
        }
        StringBuilder rows = new StringBuilder("class,ns\n");
        for (int i = 0; i < count; i++) {
            rows.append(classes[i]).append(',').append(times[i]).append('\n');
        }
        System.out.print(rows);
    }

    private static <T> long time(Consumer<T> work, T input) {
        long start = System.nanoTime();
        work.accept(input);
        return System.nanoTime() - start;
    }
}
