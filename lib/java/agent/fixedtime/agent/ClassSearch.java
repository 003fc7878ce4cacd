// SPDX-License-Identifier: MIT
// Looks for a class that only the program's own class loader will reach, to tell it from a misspelt one.
package fixedtime.agent;

import java.io.File;
import java.io.FileInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipInputStream;
import net.bytebuddy.utility.OpenedClassReader;

/** Spring Boot keeps classes in jars inside its jar, and Tomcat in a folder that a property names. */
final class ClassSearch {
    private static final int MOST_ENTRIES = 200_000;
    private static final int MOST_NESTING = 3;
    private static final int MOST_SLIPS = 2;
    private static final Pattern ARCHIVE = Pattern.compile("(?i).*\\.(jar|war|ear)");
    private static final Pattern JVM_PROPERTY = Pattern.compile("(java|jdk|sun|user|file|path)\\..*");
    /** In a class or a manifest, each is a sign of classes from beyond the class path. */
    private static final Pattern LOADS_MORE = Pattern.compile("ClassLoader|ModuleLayer|defineClass|Class-Path:");

    private final String wanted;
    private final String fileName;
    private final Set<String> seen = new HashSet<>();
    private int entriesLeft = MOST_ENTRIES;
    private boolean isOnClassPath = true;
    private boolean isFound;
    private boolean loadsMore;
    private String nearMiss;
    private String namesake;

    private interface Content {
        InputStream open() throws IOException;
    }

    ClassSearch(String className) {
        wanted = className.replace('.', '/');
        fileName = new File(wanted).getName() + ".class";
    }

    boolean findsIt() {
        String paths = System.getProperty("java.class.path", "") + ":" + System.getProperty("jdk.module.path", "");
        for (String path : paths.replaceFirst(":$", "").split(":", -1)) {
            walk(new File(path.isEmpty() ? "." : path));
        }
        isOnClassPath = false;
        for (String word : namedPaths()) {
            if (!word.isEmpty() && !word.equals("/")) {
                walk(new File(word));
            }
        }
        return isFound;
    }

    /** The name of a class that may have been meant, or null. */
    String lookalike() {
        String name = nearMiss == null ? namesake : nearMiss;
        return name == null ? null : name.replace('/', '.');
    }

    boolean isSurelyWrong() {
        return entriesLeft > 0 && (nearMiss != null || !loadsMore);
    }

    private static List<String> namedPaths() {
        List<String> words = new ArrayList<>(List.of(System.getProperty("sun.java.command", "").split("[ =:,]")));
        for (String key : System.getProperties().stringPropertyNames()) {
            if (!JVM_PROPERTY.matcher(key).matches()) {
                Collections.addAll(words, System.getProperty(key).split("[:,]"));
            }
        }
        words.add(System.getProperty("user.dir"));
        return words;
    }

    private boolean isOver() {
        return isFound || entriesLeft <= 0;
    }

    /** Breadth first, since a server's classes lie nearer than the depths of its data. */
    private void walk(File root) {
        Queue<File> queue = new ArrayDeque<>(List.of(root));
        for (File file; !isOver() && (file = queue.poll()) != null; entriesLeft--) {
            try {
                File path = file;
                if (file.isDirectory() && seen.add(file.getCanonicalPath())) {
                    File[] inside = file.listFiles();
                    Collections.addAll(queue, inside == null ? new File[0] : inside);
                } else if (file.isFile() && (file == root || ARCHIVE.matcher(file.getName()).matches())) {
                    readArchive(file);
                } else if (file.isFile()) {
                    look(file.getPath().substring(root.getPath().length() + 1), () -> new FileInputStream(path), 0);
                }
            } catch (IOException | IllegalArgumentException | IndexOutOfBoundsException unreadable) {
                continue; // no class loader could read it either
            }
        }
    }

    private void readArchive(File file) throws IOException {
        if (!seen.add(file.getCanonicalPath())) {
            return;
        }
        try (ZipFile archive = new ZipFile(file)) {
            for (ZipEntry entry : Collections.list(archive.entries())) {
                look(entry.getName(), () -> archive.getInputStream(entry), 1);
            }
        }
    }

    private void readNested(Content content, int nesting) throws IOException {
        try (ZipInputStream archive = new ZipInputStream(content.open())) {
            Content entryContent = () -> new FilterInputStream(archive) {
                @Override
                public void close() {} // the next entry comes by the same stream
            };
            for (ZipEntry entry; !isOver() && (entry = archive.getNextEntry()) != null; ) {
                look(entry.getName(), entryContent, nesting);
            }
        }
    }

    private void look(String path, Content content, int nesting) throws IOException {
        if (isOver()) {
            return;
        }
        entriesLeft--;
        if (ARCHIVE.matcher(path).matches() && nesting < MOST_NESTING) {
            readNested(content, nesting + 1);
        } else if (path.endsWith(".class") || path.endsWith("MANIFEST.MF")) {
            lookAtClass(path, content);
        }
    }

    private void lookAtClass(String path, Content content) throws IOException {
        String name = path.replaceFirst("^(.*/)?classes/", "").replaceFirst("\\.class$", "");
        int allowed = Math.min(MOST_SLIPS, new File(wanted).getName().length() / 2);
        if (!name.equals(wanted) && differsByAtMost(name, wanted, allowed)) {
            nearMiss = name;
        }
        boolean hasItsName = new File(path).getName().equals(fileName);
        if (!hasItsName && (loadsMore || !isOnClassPath)) {
            return;
        }
        try (InputStream stream = content.open()) {
            byte[] code = stream.readAllBytes();
            loadsMore |= isOnClassPath && LOADS_MORE.matcher(new String(code, StandardCharsets.ISO_8859_1)).find();
            if (hasItsName) {
                namesake = OpenedClassReader.of(code).getClassName();
                isFound = namesake.equals(wanted);
            }
        }
    }

    /** Counts letters that were changed, added or left out. */
    private static boolean differsByAtMost(String one, String other, int slips) {
        int same = 0;
        while (same < one.length() && same < other.length() && one.charAt(same) == other.charAt(same)) {
            same++;
        }
        if (same == one.length() || same == other.length()) {
            return Math.abs(one.length() - other.length()) <= slips;
        }
        return slips > 0 && (differsByAtMost(one.substring(same + 1), other.substring(same + 1), slips - 1)
                || differsByAtMost(one.substring(same + 1), other.substring(same), slips - 1)
                || differsByAtMost(one.substring(same), other.substring(same + 1), slips - 1));
    }
}
