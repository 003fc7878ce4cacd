// SPDX-License-Identifier: MIT
// Does what ways.c does, with a method for a java: hook.
import java.util.Scanner;

public final class Way {
    private Way() {}

    static void work(long ns) {
        long end = System.nanoTime() + ns;
        while (System.nanoTime() < end) {
            Thread.onSpinWait();
        }
    }

    public static void main(String[] arguments) {
        Scanner lines = new Scanner(System.in);
        while (lines.hasNextLong()) {
            long ns = lines.nextLong();
            long start = System.nanoTime();
            work(ns);
            System.out.println(System.nanoTime() - start);
        }
    }
}
