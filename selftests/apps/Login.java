// SPDX-License-Identifier: MIT
// A web server whose login hashes for some milliseconds, if the path names a known user.

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.GeneralSecurityException;
import javax.crypto.SecretKeyFactory;
import javax.crypto.spec.PBEKeySpec;

public final class Login {
    private Login() {}

    static boolean check(String user) {
        int rounds = user.equals("/alice") ? 20000 : 12000;
        PBEKeySpec guess = new PBEKeySpec("wrong".toCharArray(), new byte[16], rounds, 256);
        try {
            return SecretKeyFactory.getInstance("PBKDF2WithHmacSHA256").generateSecret(guess).getEncoded()[0] == 0;
        } catch (GeneralSecurityException failure) {
            throw new IllegalStateException(failure);
        }
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 0);
        server.createContext("/", exchange -> {
            check(exchange.getRequestURI().getPath());
            exchange.sendResponseHeaders(401, -1);
            exchange.close();
        });
        server.start();
    }
}
