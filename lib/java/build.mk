# SPDX-License-Identifier: MIT
# The Java binding, its JNI library, and the agent behind java: hooks.

JDK ?= $(patsubst %/include/jni.h,%,$(firstword $(wildcard /usr/lib/jvm/default-java/include/jni.h \
	$(JAVA_HOME)/include/jni.h $(dir $(realpath $(shell command -v javac)))../include/jni.h)))
BYTE_BUDDY ?= /usr/share/java/byte-buddy.jar

JNI := $(BUILD)/lib/libfixedtime-jni.so
JAR := $(BUILD)/share/java/fixedtime.jar
AGENT := $(BUILD)/share/java/fixedtime-agent.jar
MAVEN_DIR = $(DESTDIR)$(PREFIX)/share/maven-repo/fixedtime/fixedtime/$(VERSION)

# $(call jar,CLASS-PATH[,JAR-OPTIONS]) compiles a rule's .java files into its target. String
# concatenation is inline because the default would start method handles inside a hooked call.
define jar
rm -rf $(BUILD)/obj/$(@F)
$(JDK)/bin/javac -J-XX:TieredStopAtLevel=1 --release 11 -encoding UTF-8 -proc:none \
	-Xlint:all,-try,-classfile,-path $(filter -Werror,$(WERROR)) -XDstringConcat=inline -cp '$(1)' \
	-d $(BUILD)/obj/$(@F) $(filter %.java,$^)
@mkdir -p $(@D)
$(JDK)/bin/jar --create --file $@ $(2) -C $(BUILD)/obj/$(@F) .
endef

$(call objects,lib/java/jni.c): FT_CFLAGS += -isystem $(JDK)/include -isystem $(JDK)/include/linux

$(JNI): $(call objects,lib/java/jni.c) $(CORE)
	$(CC) -shared $(FT_LDFLAGS) -Wl,-z,defs,-rpath,'$$ORIGIN' -o $@ $< -L$(BUILD)/lib -lfixedtime

$(JAR): $(wildcard lib/java/src/fixedtime/*.java)
	$(call jar,lib/java/src)

$(AGENT): $(wildcard lib/java/agent/*/*/*.java) lib/java/agent/MANIFEST.MF $(JAR)
	$(call jar,$(JAR):$(BYTE_BUDDY),--manifest lib/java/agent/MANIFEST.MF)

.PHONY: install-java install-agent without-java without-agent
install-java: $(JNI) $(JAR)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $(JNI)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/java $(JAR)
	install -D -m 644 lib/java/pom.xml $(MAVEN_DIR)/fixedtime-$(VERSION).pom
	ln -sf ../../../../java/fixedtime.jar $(MAVEN_DIR)/fixedtime-$(VERSION).jar

install-agent: $(AGENT)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/java $(AGENT)

without-java:
	@echo "Left out the Java binding and java: hooks; they need default-jdk-headless." >&2

without-agent:
	@echo "Left out java: hooks; they need libbyte-buddy-java." >&2

ifeq ($(JDK),)
PRODUCT += without-java
else ifeq ($(wildcard $(BYTE_BUDDY)),)
PRODUCT += $(JNI) $(JAR) without-agent
INSTALL += install-java
else
PRODUCT += $(JNI) $(JAR) $(AGENT)
INSTALL += install-java install-agent
endif
