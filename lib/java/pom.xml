<?xml version="1.0" encoding="UTF-8"?>
<!-- SPDX-License-Identifier: MIT -->
<!-- The Java binding as a Maven artifact. It needs libfixedtime-jni.so, which make builds. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>fixedtime</groupId>
  <artifactId>fixedtime</artifactId>
  <version>0.2.0</version>
  <name>fixedtime</name>
  <description>Make a span of code take a time that does not depend on its secrets</description>
  <licenses>
    <license>
      <name>MIT</name>
    </license>
  </licenses>
  <properties>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
  <build>
    <sourceDirectory>src</sourceDirectory>
    <directory>../../build/maven</directory>
  </build>
</project>
