// SPDX-License-Identifier: MIT
// Puts the hooked methods inside their intervals, with Byte Buddy.
package fixedtime.agent;

import static net.bytebuddy.matcher.ElementMatchers.isAbstract;
import static net.bytebuddy.matcher.ElementMatchers.isBridge;
import static net.bytebuddy.matcher.ElementMatchers.isMethod;
import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.not;

import fixedtime.Hook;
import fixedtime.Interval;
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
        static Interval.Scope enter(@HookNumber int number) {
            return Hook.enter(number);
        }

        @Advice.OnMethodExit(onThrowable = Throwable.class)
        static void leave(@Advice.Enter Interval.Scope scope) {
            Hook.leave(scope);
        }
    }

    /**
     * The modes stand between commas. "check" ends the JVM once the hooks are placed, "no-budgets"
     * leaves the intervals alone, and "late" accepts a class that is not on the class path.
     */
    public static void start(String modeList, Instrumentation instrumentation) {
        List<String> modes = List.of(modeList.split(","));
        Weaver weaver = new Weaver();
        for (Hook hook : Hook.load()) {
            if (!modes.contains("no-budgets")) {
                hook.findInterval();
            }
            weaver.hooks.computeIfAbsent(hook.className.replace('.', '/'), name -> new ArrayList<>()).add(hook);
            loadEarly(hook, modes.contains("late"));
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
        if (modes.contains("check")) {
            Runtime.getRuntime().halt(0);
        }
    }

    /** This finds a misspelt name, and a class that a transformer loads would not be transformed. */
    private static void loadEarly(Hook hook, boolean late) {
        try {
            Class.forName(hook.className, false, ClassLoader.getSystemClassLoader());
        } catch (ClassNotFoundException | LinkageError missing) {
            String source = hook.className.replaceAll(".*\\.|\\$.*", "") + ".java";
            if (!late && !System.getProperty("sun.java.command", "").contains(source)) {
                hook.refuse("the class is not on the class path (" + missing + "); check the spelling, or set "
                        + "FIXEDTIME_LATE_HOOKS=1 if the program has its own class loader");
            }
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
        List<Hook> own = hooks.get(name);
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
