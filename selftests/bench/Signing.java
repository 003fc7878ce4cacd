// SPDX-License-Identifier: MIT
// Times Bouncy Castle's signing under several methods. Arguments and rows are those of calls.c.
import fixedtime.Interval;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import org.bouncycastle.crypto.CryptoException;
import org.bouncycastle.crypto.Signer;
import org.bouncycastle.crypto.digests.SHA256Digest;
import org.bouncycastle.crypto.ec.CustomNamedCurves;
import org.bouncycastle.crypto.generators.ECKeyPairGenerator;
import org.bouncycastle.crypto.generators.RSAKeyPairGenerator;
import org.bouncycastle.crypto.params.ECDomainParameters;
import org.bouncycastle.crypto.params.ECKeyGenerationParameters;
import org.bouncycastle.crypto.params.ParametersWithRandom;
import org.bouncycastle.crypto.params.RSAKeyGenerationParameters;
import org.bouncycastle.crypto.signers.DSADigestSigner;
import org.bouncycastle.crypto.signers.ECDSASigner;
import org.bouncycastle.crypto.signers.RSADigestSigner;

public final class Signing {
    private static final long TURN_NS = 4_000_000;
    private static final int MIN_TURN_CALLS = 12;
    private static final int ROW_BYTES = 8;
    private static final int MESSAGE_BYTES = 100;
    private static final int RSA_LONGER = 16384;
    private static final int ECDSA_LONGER = 1024;
    private static final byte[] MESSAGE = new byte[MESSAGE_BYTES + RSA_LONGER];
    private static final SecureRandom SECURE = new SecureRandom();
    private static final Random RANDOM = new Random();

    private final int index;
    private final String name;
    private final long budgetNanos;
    private final Interval interval;
    private long overtimes;

    private Signing(int index, String name, long budgetNanos) {
        this.index = index;
        this.name = name;
        this.budgetNanos = budgetNanos;
        interval = List.of("none", "spin", "sleep").contains(name) ? null : Interval.lookup(name);
    }

    /** RSADigestSigner always blinds. */
    private static Signer rsa() {
        RSAKeyPairGenerator keys = new RSAKeyPairGenerator();
        keys.init(new RSAKeyGenerationParameters(BigInteger.valueOf(65537), SECURE, 2048, 80));
        Signer signer = new RSADigestSigner(new SHA256Digest());
        signer.init(true, new ParametersWithRandom(keys.generateKeyPair().getPrivate(), SECURE));
        return signer;
    }

    private static Signer ecdsa() {
        ECKeyPairGenerator keys = new ECKeyPairGenerator();
        keys.init(new ECKeyGenerationParameters(new ECDomainParameters(CustomNamedCurves.getByName("P-256")), SECURE));
        Signer signer = new DSADigestSigner(new ECDSASigner(), new SHA256Digest());
        signer.init(true, new ParametersWithRandom(keys.generateKeyPair().getPrivate(), SECURE));
        return signer;
    }

    private static void sign(Signer signer, int size) throws CryptoException {
        signer.update(MESSAGE, 0, size);
        signer.generateSignature();
    }

    private void run(Signer signer, int size) throws CryptoException {
        if (interval != null) {
            try (Interval.Scope scope = interval.begin()) {
                sign(signer, size);
            }
            return;
        }
        long deadline = System.nanoTime() + budgetNanos;
        sign(signer, size);
        if (name.equals("none")) {
            return;
        }
        long left = deadline - System.nanoTime();
        if (left < 0) {
            overtimes++;
        } else if (name.equals("sleep")) {
            LockSupport.parkNanos(left);
        } else {
            while (System.nanoTime() < deadline) {
                Thread.onSpinWait();
            }
        }
    }

    private long overtimes() {
        return interval == null ? overtimes : interval.stats().overtimes;
    }

    private void takeTurn(Signer[] signers, int[] sizes) throws CryptoException, IOException {
        ByteBuffer row = ByteBuffer.allocate(ROW_BYTES).order(ByteOrder.nativeOrder());
        long end = System.nanoTime() + TURN_NS;
        for (int call = 0; call < MIN_TURN_CALLS || System.nanoTime() < end; call++) {
            int key = RANDOM.nextInt(2);
            long before = overtimes();
            long start = System.nanoTime();
            run(signers[key], sizes[key]);
            row.putFloat(4, System.nanoTime() - start);
            row.put(0, (byte) index).put(1, (byte) key).put(2, (byte) (overtimes() - before));
            if (call > 0) {
                System.out.write(row.array());
            }
        }
    }

    /** The property {@code warmUp} gives the seconds that the JIT gets beforehand. */
    public static void main(String[] arguments) throws CryptoException, IOException {
        boolean rsa = arguments[0].equals("rsa");
        Signer[] signers = {rsa ? rsa() : ecdsa(), rsa ? rsa() : ecdsa()};
        // The second class has a longer message too, which a test must detect.
        int[] sizes = {MESSAGE_BYTES, MESSAGE_BYTES + (rsa ? RSA_LONGER : ECDSA_LONGER)};
        List<Signing> methods = new ArrayList<>();
        for (int i = 3; i < arguments.length; i++) {
            methods.add(new Signing(i - 3, arguments[i], Long.parseLong(arguments[2])));
        }
        for (long end = after(System.getProperty("warmUp", "0")); System.nanoTime() < end;) {
            int key = RANDOM.nextInt(2);
            sign(signers[key], sizes[key]);
        }
        long end = after(arguments[1]);
        do {
            Collections.shuffle(methods, RANDOM);
            for (Signing method : methods) {
                method.takeTurn(signers, sizes);
            }
        } while (System.nanoTime() < end);
        System.out.flush();
    }

    private static long after(String seconds) {
        return System.nanoTime() + (long) (Double.parseDouble(seconds) * 1e9);
    }
}
