// SPDX-License-Identifier: MIT
// Makes each method of the program report its calls, with the ASM inside Byte Buddy.
package fixedtime.trace;

import java.lang.instrument.ClassFileTransformer;
import java.nio.ByteBuffer;
import java.security.ProtectionDomain;
import net.bytebuddy.jar.asm.ClassReader;
import net.bytebuddy.jar.asm.ClassVisitor;
import net.bytebuddy.jar.asm.ClassWriter;
import net.bytebuddy.jar.asm.Label;
import net.bytebuddy.jar.asm.MethodVisitor;
import net.bytebuddy.jar.asm.Opcodes;

/** Leaves out the JDK's own classes, and whatever a java: hook could not name in the next run. */
public final class Rewriter implements ClassFileTransformer {
    private static final String CALLS = "fixedtime/trace/Calls";
    private static final int VERSION_AT = 6;
    private static final int UNHOOKABLE =
            Opcodes.ACC_ABSTRACT | Opcodes.ACC_NATIVE | Opcodes.ACC_BRIDGE | Opcodes.ACC_SYNTHETIC;

    @Override
    public byte[] transform(
            Module module, ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
        boolean isJdk = loader == null
                || loader == ClassLoader.getPlatformClassLoader()
                || module.isNamed() && module.getName().startsWith("jdk.");
        boolean isGenerated = name == null
                || domain == null
                || name.contains("$$")
                || name.contains("$Proxy")
                || name.startsWith("jdk/");
        if (isJdk || isGenerated || loader == Rewriter.class.getClassLoader() || !reaches(loader)) {
            return null;
        }
        // ASM refuses a version that it does not know, though the format has not changed since.
        short version = ByteBuffer.wrap(code).getShort(VERSION_AT);
        ClassReader reader = new ClassReader(withVersion(code.clone(), Math.min(version, Opcodes.V17)));
        ClassWriter writer = new ClassWriter(reader, 0);
        reader.accept(new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String method, String type, String generic, String[] thrown) {
                MethodVisitor plain = super.visitMethod(access, method, type, generic, thrown);
                if ((access & UNHOOKABLE) != 0 || method.startsWith("<")) {
                    return plain;
                }
                int number = Calls.number(name.replace('/', '.') + "#" + method);
                return new Timed(plain, number, version >= Opcodes.V1_6);
            }
        }, 0);
        return withVersion(writer.toByteArray(), version);
    }

    private static byte[] withVersion(byte[] code, int version) {
        return ByteBuffer.wrap(code).putShort(VERSION_AT, (short) version).array();
    }

    /** A plug-in's loader may hide the boot class path, as in OSGi. */
    private static boolean reaches(ClassLoader loader) {
        try {
            return Class.forName(Calls.class.getName(), false, loader) == Calls.class;
        } catch (ClassNotFoundException hidden) {
            return false;
        }
    }

    /** It adds no local variable, so the method's own stack map frames stay valid. */
    private static final class Timed extends MethodVisitor {
        private final Label start = new Label();
        private final int number;
        private final boolean hasFrames;

        Timed(MethodVisitor plain, int number, boolean hasFrames) {
            super(Opcodes.ASM9, plain);
            this.number = number;
            this.hasFrames = hasFrames;
        }

        @Override
        public void visitCode() {
            super.visitCode();
            super.visitLdcInsn(number);
            super.visitMethodInsn(Opcodes.INVOKESTATIC, CALLS, "enter", "(I)V", false);
            super.visitLabel(start);
        }

        @Override
        public void visitInsn(int opcode) {
            if (opcode >= Opcodes.IRETURN && opcode <= Opcodes.RETURN) {
                leave(false);
            }
            super.visitInsn(opcode);
        }

        /** Our handler comes last in the table, so that the method's own ones go first. */
        @Override
        public void visitMaxs(int stack, int locals) {
            Label end = new Label();
            super.visitTryCatchBlock(start, end, end, null);
            super.visitLabel(end);
            if (hasFrames) {
                super.visitFrame(Opcodes.F_FULL, 0, new Object[0], 1, new Object[] {"java/lang/Throwable"});
            }
            leave(true);
            super.visitInsn(Opcodes.ATHROW);
            super.visitMaxs(stack + 3, locals);
        }

        private void leave(boolean raised) {
            super.visitLdcInsn(number);
            super.visitInsn(raised ? Opcodes.ICONST_1 : Opcodes.ICONST_0);
            super.visitMethodInsn(Opcodes.INVOKESTATIC, CALLS, "leave", "(IZ)V", false);
        }
    }
}
