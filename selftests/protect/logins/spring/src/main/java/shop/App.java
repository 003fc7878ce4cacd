// SPDX-License-Identifier: MIT
// A Spring Boot application with a form login.

package shop;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.crypto.bcrypt.BCryptPasswordEncoder;
import org.springframework.security.crypto.password.PasswordEncoder;
import org.springframework.security.provisioning.InMemoryUserDetailsManager;

/** A login whose dummy hash, for unknown users, is cheaper than the one stored for alice. */
@SpringBootApplication
public class App {
    @Bean
    PasswordEncoder encoder() {
        return new BCryptPasswordEncoder(4);
    }

    @Bean
    UserDetailsService users() {
        String hash = new BCryptPasswordEncoder(7).encode("right");
        return new InMemoryUserDetailsManager(
                User.withUsername("alice").password(hash).roles("USER").build());
    }

    /** Starts the server. */
    public static void main(String[] arguments) {
        SpringApplication.run(App.class, arguments);
    }
}
