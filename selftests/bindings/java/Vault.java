// SPDX-License-Identifier: MIT
// Methods to hook. It prints, for each call, its name, its result and its time.
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.concurrent.Callable;

public final class Vault {
    private Vault() {}

    static long check(long number, double scale) {
        if (number < 0) {
            throw new IllegalArgumentException("negative");
        }
        return (long) (number * scale);
    }

    private String check(String text) {
        return text.isEmpty() ? "" : text.charAt(0) + check(text.substring(1));
    }

    static native void foreign();

    static final class Key implements Callable<String> {
        @Override
        public synchronized String call() {
            return "key";
        }
    }

    static void time(String name, Callable<Object> work) {
        long start = System.nanoTime();
        Object result;
        try {
            result = work.call();
        } catch (Exception failure) {
            result = failure.getMessage();
        }
        long elapsed = System.nanoTime() - start;
        System.out.println(name + " " + result + " " + elapsed);
    }

    /** Reads one jar, and asks the JVM's own loader only for names with the given opening. */
    static final class Isolating extends URLClassLoader {
        private final String passedOn;

        Isolating(URL[] jar, String passedOn) {
            super(jar, null);
            this.passedOn = passedOn;
        }

        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            Class<?> known = findLoadedClass(name);
            if (known != null) {
                return known;
            }
            return name.startsWith(passedOn) ? super.loadClass(name, resolve) : findClass(name);
        }
    }

    /** With a jar and an opening, runs again in such a loader. */
    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            URL[] jar = {Path.of(arguments[0]).toUri().toURL()};
            new Isolating(jar, arguments[1]).loadClass("Vault").getMethod("main", String[].class)
                    .invoke(null, (Object) new String[0]);
            return;
        }
        time("static", () -> check(2, 1.5));
        time("throws", () -> check(-1, 1));
        time("recursive", () -> new Vault().check("abc"));
        time("nested", new Key()::call);
        time("jdk", () -> java.math.BigInteger.TEN.modInverse(java.math.BigInteger.valueOf(7)));
        time("property", () -> System.getProperty("theirs"));
    }
}
