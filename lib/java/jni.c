// SPDX-License-Identifier: MIT
/* The native methods of fixedtime.Native. A handle is a pointer to an interval. */
#include <errno.h>
#include <limits.h>
#include <jni.h>
#include <string.h>

#include "core/nest.h"
#include "core/private.h"

#define NATIVE(type, name, ...)                              \
	JNIEXPORT type JNICALL Java_fixedtime_Native_##name( \
		JNIEnv *env, jclass class __attribute__((unused)), ##__VA_ARGS__)

/* The helper has the JVM load this library as an agent, in which it finds native methods too. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm __attribute__((unused)),
				    char *options __attribute__((unused)),
				    void *reserved __attribute__((unused)))
{
	return JNI_OK;
}

NATIVE(void, probe)
{
	(void)env;
}

/* As bytes, because a path or a policy need not be in JNI's own kind of UTF-8. */
static jbyteArray bytes_of(JNIEnv *env, const char *text)
{
	jsize size = (jsize)strlen(text);
	jbyteArray bytes = (*env)->NewByteArray(env, size);

	if (bytes)
		(*env)->SetByteArrayRegion(env, bytes, 0, size, (const jbyte *)text);
	return bytes;
}

/* Throws unless @error is 0. If a step fails, its own exception is pending instead. */
static void check(JNIEnv *env, int error)
{
	jclass type;
	jmethodID constructor;
	jbyteArray message;
	jobject exception;

	if (!error)
		return;
	message = bytes_of(env, fixed_time_error());
	type = message ? (*env)->FindClass(env, "fixedtime/FixedTimeException") : NULL;
	constructor = type ? (*env)->GetMethodID(env, type, "<init>", "(I[B)V") : NULL;
	exception = constructor ? (*env)->NewObject(env, type, constructor, -error, message) : NULL;
	if (exception)
		(*env)->Throw(env, exception);
}

/* Names come as UTF-8 with a final NUL. With no @values this is a lookup. */
NATIVE(jlong, open, jbyteArray name, jlongArray values)
{
	struct fixed_time_interval *interval = NULL;
	jlong value[9] = { 0 };
	jbyte *text;
	int error;

	if (values)
		(*env)->GetLongArrayRegion(env, values, 0, sizeof(value) / sizeof(*value), value);
	text = (*env)->ExceptionCheck(env) ? NULL : (*env)->GetByteArrayElements(env, name, NULL);
	if (!text)
		return 0;
	if (values) {
		struct fixed_time_options options = { .size = sizeof(options),
						      .budget_ns = value[0],
						      .per_unit_ns = value[1],
						      .penalty_ns = value[2],
						      .refill_ns = value[3],
						      .max_overtimes = value[4],
						      .wait = value[5],
						      .require = value[6],
						      .stalls = value[7],
						      .flags = value[8] ? FIXED_TIME_KEEP_BUDGET
									: 0 };

		error = fixed_time_create((const char *)text, &options, &interval);
	} else {
		error = fixed_time_lookup((const char *)text, &interval);
	}
	(*env)->ReleaseByteArrayElements(env, name, text, JNI_ABORT);
	check(env, error);
	return (jlong)interval;
}

NATIVE(void, begin, jlong handle, jlong length)
{
	check(env, fixed_time_begin_length((struct fixed_time_interval *)handle, length));
}

NATIVE(void, end, jlong handle, jint rehearsals_left)
{
	if (rehearsals_left)
		ft_nest_poll((struct fixed_time_interval *)handle, true);
	else
		check(env, fixed_time_end((struct fixed_time_interval *)handle));
}

#define TICKET_WORDS (jsize)(sizeof(struct fixed_time_ticket) / sizeof(jlong))

/* Returns the budget, or -1 if the interval asks for what only a thread of the system can give. */
NATIVE(jlong, take, jlong handle, jlong length, jlongArray out)
{
	struct fixed_time_interval *interval = (struct fixed_time_interval *)handle;
	struct fixed_time_ticket ticket;
	int error = ft_ticket_check(interval->name, interval->plan->value);

	if (!error)
		error = fixed_time_ticket_take(interval, length, &ticket);
	if (error == -ENOTSUP)
		return -1;
	if (!error)
		(*env)->SetLongArrayRegion(env, out, 0, TICKET_WORDS, (jlong *)ticket.opaque);
	check(env, error);
	return (jlong)ft_plan_budget(interval->plan, length);
}

/* Returns 0 at the deadline, or else the System.nanoTime() at which to call again. */
NATIVE(jlong, await, jlongArray stored, jlong spin_ns)
{
	struct fixed_time_ticket ticket;
	uint64_t wake_ns = 0;
	int error;

	(*env)->GetLongArrayRegion(env, stored, 0, TICKET_WORDS, (jlong *)ticket.opaque);
	error = fixed_time_ticket_wait(&ticket, spin_ns, &wake_ns);
	if (error != -EAGAIN) {
		check(env, error);
		return 0;
	}
	(*env)->SetLongArrayRegion(env, stored, 0, TICKET_WORDS, (jlong *)ticket.opaque);
	return (jlong)wake_ns;
}

/* Java has no public call that keeps a virtual thread on its carrier. JNI may make this one. */
NATIVE(void, pin, jboolean on)
{
	jclass type = (*env)->FindClass(env, "jdk/internal/vm/Continuation");
	jmethodID method =
		type ? (*env)->GetStaticMethodID(env, type, on ? "pin" : "unpin", "()V") : NULL;

	if (method)
		(*env)->CallStaticVoidMethod(env, type, method);
}

NATIVE(void, stats, jlong handle, jlongArray out)
{
	struct fixed_time_stats stats = { .size = sizeof(stats) };
	int error = fixed_time_get_stats((struct fixed_time_interval *)handle, &stats);
	jlong values[] = { stats.level, (jlong)stats.calls, (jlong)stats.overtimes,
			   (jlong)stats.violations, (jlong)stats.refusals };

	(*env)->SetLongArrayRegion(env, out, 0, sizeof(values) / sizeof(*values), values);
	check(env, error);
}

/* No Java call defines a class in the JVM's own loader. */
NATIVE(void, defineBridge, jbyteArray code)
{
	jsize size = (*env)->GetArrayLength(env, code);
	jbyte *bytes = (*env)->GetByteArrayElements(env, code, NULL);

	if (!bytes)
		return;
	(*env)->DefineClass(env, "java/fixedtime/Bridge", NULL, bytes, size);
	(*env)->ReleaseByteArrayElements(env, code, bytes, JNI_ABORT);
}

/* The policy's hook number @index, as its section, text and place on three lines; or null. */
NATIVE(jbyteArray, hook, jint index)
{
	char text[4 * PATH_MAX];
	const struct ft_hook *hooks;
	const char *path;
	size_t count;
	int error = ft_policy_hooks(&hooks, &count, &path);

	check(env, error);
	if (error || (size_t)index >= count)
		return NULL;
	snprintf(text, sizeof(text), "%s\n%s\n%s:%u", hooks[index].section, hooks[index].text, path,
		 hooks[index].line);
	return bytes_of(env, text);
}

NATIVE(void, showHook, jint index, jboolean live)
{
	const struct ft_hook *hooks;
	const char *path;
	size_t count;
	int error = ft_policy_hooks(&hooks, &count, &path);

	check(env, error);
	if (!error && (size_t)index < count)
		ft_status_hook(hooks[index].section, hooks[index].text,
			       live ? FT_HOOK_LIVE : FT_HOOK_PENDING, "");
}
