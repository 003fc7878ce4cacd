// SPDX-License-Identifier: MIT
// Checks a token with a comparison that stops at the first wrong byte, in try-with-resources.
import fixedtime.Interval;

public final class Token {
    private static final Interval TOKEN = Interval.lookup("token");

    private Token() {}

    static boolean isValid(String guess) {
        try (Interval.Scope scope = TOKEN.begin()) {
            return guess.equals("open sesame");
        }
    }

    public static void main(String[] guesses) {
        for (String guess : guesses) {
            System.out.println(isValid(guess) ? "valid" : "invalid");
        }
    }
}
