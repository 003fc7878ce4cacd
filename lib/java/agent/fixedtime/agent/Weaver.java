// SPDX-License-Identifier: MIT
// Puts the hooked methods inside their intervals, with Byte Buddy.
package fixedtime.agent;

import static net.bytebuddy.matcher.ElementMatchers.isAbstract;
import static net.bytebuddy.matcher.ElementMatchers.isBridge;
import static net.bytebuddy.matcher.ElementMatchers.isMethod;
import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.not;

import fixedtime.Hook;
import java.fixedtime.Bridge;
import java.io.IOException;
import java.io.InputStream;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import net.bytebuddy.ByteBuddy;
import net.bytebuddy.ClassFileVersion;
import net.bytebuddy.asm.Advice;
import net.bytebuddy.description.annotation.AnnotationDescription;
import net.bytebuddy.description.method.MethodDescription;
import net.bytebuddy.description.type.TypeDescription;
import net.bytebuddy.dynamic.ClassFileLocator;
import net.bytebuddy.dynamic.DynamicType;
import net.bytebuddy.matcher.ElementMatcher;
import net.bytebuddy.pool.TypePool;
import net.bytebuddy.utility.OpenedClassReader;

/** Changes each hooked class, in every class loader that defines one of its name. */
public final class Weaver implements ClassFileTransformer {
    /** By the class's internal name, which has slashes. */
    private final Map<String, List<Hook>> hooks = new HashMap<>();

    @Retention(RetentionPolicy.RUNTIME)
    @interface HookNumber {}

    /** Byte Buddy copies these bodies into the method, around all of its ways out. */
    static final class Around {
        private Around() {}

        @Advice.OnMethodEnter
        static Object enter(@HookNumber int number) {
            return Bridge.enter(number);
        }

        @Advice.OnMethodExit(onThrowable = Throwable.class)
        static void leave(@Advice.Enter Object scope) {
            Bridge.leave(scope);
        }
    }

    /** The modes are those of lib/preload/runtimes.c. A second agent of ours only ends a dry run. */
    public static void start(String modeList, Instrumentation instrumentation)
            throws IOException, ClassNotFoundException {
        List<String> modes = List.of(modeList.split(","));
        if (!Hook.isLoaded()) {
            place(modes, instrumentation);
        }
        if (modes.contains("check")) {
            System.out.println("fixedtime: the hooks can be placed");
            Runtime.getRuntime().halt(0);
        }
    }

    private static void place(List<String> modes, Instrumentation instrumentation)
            throws IOException, ClassNotFoundException {
        try (InputStream bridge = Weaver.class.getResourceAsStream("/java/fixedtime/Bridge.class")) {
            Hook.defineBridge(bridge.readAllBytes());
        }
        acceptNewerClassFiles();
        Weaver weaver = new Weaver();
        for (Hook hook : Hook.load()) {
            if (!modes.contains("no-budgets")) {
                hook.findInterval();
            }
            weaver.hooks.computeIfAbsent(hook.className.replace('.', '/'), name -> new ArrayList<>()).add(hook);
            loadEarly(hook, modes);
        }

        instrumentation.addTransformer(weaver, true);
        for (Class<?> loaded : instrumentation.getAllLoadedClasses()) {
            List<Hook> own = weaver.hooks.get(loaded.getName().replace('.', '/'));
            try {
                if (own != null) {
                    instrumentation.retransformClasses(loaded);
                }
            } catch (Exception | LinkageError failure) {
                own.get(0).refuse("the JVM rejects the changed class: " + failure);
            }
        }
    }

    /**
     * Byte Buddy refuses a class file of a Java that came after it, unless this property is set as it starts.
     * One with a construct that it does not know still fails. The program's own copy must not see the property.
     */
    private static void acceptNewerClassFiles() throws ClassNotFoundException {
        String before = System.setProperty(OpenedClassReader.EXPERIMENTAL_PROPERTY, "true");
        Class.forName(OpenedClassReader.class.getName());
        if (before == null) {
            System.clearProperty(OpenedClassReader.EXPERIMENTAL_PROPERTY);
        } else {
            System.setProperty(OpenedClassReader.EXPERIMENTAL_PROPERTY, before);
        }
    }

    /** This finds a misspelt name, and a class that a transformer loads would not be transformed. */
    private static void loadEarly(Hook hook, List<String> modes) {
        try {
            Class.forName(hook.className, false, ClassLoader.getSystemClassLoader());
        } catch (ClassNotFoundException | LinkageError missing) {
            String command = System.getProperty("sun.java.command", "");
            String source = hook.className.replaceAll(".*\\.|\\$.*", "") + ".java";
            boolean isAsked = modes.contains("main") || (modes.contains("child") && !isTool(command));
            if (isAsked && !modes.contains("late") && !command.contains(source)) {
                lookFurther(hook, modes.contains("main"));
            }
        }
    }

    /** Such as "java -version" or keytool, which a start script runs before the program. */
    private static boolean isTool(String command) {
        return System.getProperty("sun.java.launcher") != null && command.matches("|(java|jdk)\\.[\\w.]+/.*")
                && !command.contains(".launcher.");
    }

    /** The program's own class loader may know places that no search does, so only a sure mistake stops it. */
    private static void lookFurther(Hook hook, boolean isCommand) {
        ClassSearch search = new ClassSearch(hook.className);
        if (search.findsIt()) {
            return;
        }
        String cause = "the class is not on the class path, or in the archives and folders that the command names; "
                + (search.lookalike() == null ? "check the spelling" : "did you mean " + search.lookalike() + "?");
        if (isCommand && search.isSurelyWrong()) {
            hook.refuse(cause + " (FIXEDTIME_LATE_HOOKS=1 waits for it all the same)");
        }
        hook.warn(cause + " (\"fixedtime status\" shows it live if the program loads it later)");
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
        List<Hook> own = hooks.get(name == null ? nameIn(code) : name);
        if (own == null) {
            return null;
        }
        try {
            byte[] woven = weave(own, loader, code);
            for (Hook hook : own) {
                hook.showLive();
            }
            return woven;
        } catch (Throwable failure) { // the JVM would ignore it, and load the class as it is
            own.get(0).refuse(failure + "; for a newer Java, name a newer Byte Buddy in -Dfixedtime.bytebuddy=JAR");
            return null;
        }
    }

    /** A loader may define a class without naming it. */
    private static String nameIn(byte[] code) {
        return OpenedClassReader.of(code).getClassName();
    }

    private static byte[] weave(List<Hook> own, ClassLoader loader, byte[] code) {
        String name = own.get(0).className;
        ClassFileLocator locator = new ClassFileLocator.Compound(
                ClassFileLocator.Simple.of(name, code), ClassFileLocator.ForClassLoader.of(loader));
        TypePool pool = TypePool.Default.WithLazyResolution.of(locator);
        TypeDescription type = pool.describe(name).resolve();
        DynamicType.Builder<?> builder = new ByteBuddy(ClassFileVersion.JAVA_V11).decorate(type, locator);
        for (Hook hook : own) {
            ElementMatcher<MethodDescription> matcher =
                    isMethod().and(named(hook.methodName)).and(not(isBridge())).and(not(isAbstract()));
            checkFit(hook, type.getDeclaredMethods().filter(matcher));
            builder = builder.visit(
                    Advice.withCustomMapping().bind(HookNumber.class, hook.number).to(Around.class).on(matcher));
        }
        return builder.make(pool).getBytes();
    }

    private static void checkFit(Hook hook, List<? extends MethodDescription> overloads) {
        if (overloads.isEmpty()) {
            hook.refuse("the class has no body for a method of that name; check the spelling, "
                    + "or name the class that implements it");
        }
        for (MethodDescription method : overloads) {
            if (method.isNative()) {
                hook.refuse("the method is native; hook its caller, or its function as LIBRARY:SYMBOL");
            }
            for (AnnotationDescription annotation : method.getDeclaredAnnotations()) {
                if (annotation.getAnnotationType().getName().endsWith("IntrinsicCandidate")) {
                    hook.refuse("the JIT compiler replaces this method with its own code; hook its caller");
                }
            }
        }
    }
}
