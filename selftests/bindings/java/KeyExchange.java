// SPDX-License-Identifier: MIT
// Times Bouncy Castle's RSA decryption of valid and invalid padding. It knows nothing of fixedtime.
import java.math.BigInteger;
import java.security.SecureRandom;
import org.bouncycastle.crypto.AsymmetricCipherKeyPair;
import org.bouncycastle.crypto.InvalidCipherTextException;
import org.bouncycastle.crypto.encodings.PKCS1Encoding;
import org.bouncycastle.crypto.engines.RSABlindedEngine;
import org.bouncycastle.crypto.engines.RSAEngine;
import org.bouncycastle.crypto.generators.RSAKeyPairGenerator;
import org.bouncycastle.crypto.params.RSAKeyGenerationParameters;

public final class KeyExchange {
    /** A short key has the same padding check, and less noise around it. */
    private static final int BITS = Integer.getInteger("bits", 512);
    private static final int SECRET_BYTES = 48;
    private static final SecureRandom RANDOM = new SecureRandom();
    private static final RSAEngine ENCRYPTOR = new RSAEngine();
    private static final PKCS1Encoding DECRYPTOR = new PKCS1Encoding(new RSABlindedEngine());

    private KeyExchange() {}

    /** As a TLS server does: bad padding gives a random secret, so that only the time can tell. */
    static byte[] unwrap(byte[] ciphertext) {
        byte[] fallback = new byte[SECRET_BYTES];
        RANDOM.nextBytes(fallback);
        try {
            return DECRYPTOR.processBlock(ciphertext, 0, ciphertext.length);
        } catch (InvalidCipherTextException badPadding) {
            return fallback;
        }
    }

    private static byte[] encrypt(boolean valid) {
        byte[] block = new byte[BITS / 8 - 1];
        for (int i = 0; i < block.length; i++) {
            block[i] = (byte) (1 + RANDOM.nextInt(255));
        }
        block[0] = (byte) (valid ? 2 : 3);
        block[block.length - SECRET_BYTES - 1] = 0;
        return ENCRYPTOR.processBlock(block, 0, block.length);
    }

    public static void main(String[] arguments) {
        RSAKeyPairGenerator generator = new RSAKeyPairGenerator();
        generator.init(new RSAKeyGenerationParameters(BigInteger.valueOf(65537), RANDOM, BITS, 80));
        AsymmetricCipherKeyPair keys = generator.generateKeyPair();
        ENCRYPTOR.init(true, keys.getPublic());
        DECRYPTOR.init(false, keys.getPrivate());
        int count = Integer.parseInt(arguments[0]);
        Rows.sample(count / 2, count, each -> encrypt(each == 0), KeyExchange::unwrap);
    }
}
