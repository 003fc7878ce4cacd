// SPDX-License-Identifier: GPL-2.0
/* Random bytes for the pad: ChaCha20's key stream, under a new key for each request. */
#include <crypto/skcipher.h>
#include <linux/random.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "fixedtime.h"
#include "hook.h"

#define FT_CIPHER "chacha20"

/* Keeps the algorithm loaded. Each request has its own, so users share no key and no lock. */
static struct crypto_sync_skcipher *ft_cipher;

static int ft_random_encrypt(struct crypto_sync_skcipher *cipher,
			     const struct fixedtime_keystream *stream, void *data)
{
	SYNC_SKCIPHER_REQUEST_ON_STACK(request, cipher);
	struct scatterlist list;
	struct {
		__le32 counter;
		u8 nonce[sizeof(stream->nonce)];
	} iv = { cpu_to_le32(stream->counter) };
	int error;

	error = crypto_sync_skcipher_setkey(cipher, stream->key, sizeof(stream->key));
	if (error)
		return error;
	memcpy(iv.nonce, stream->nonce, sizeof(iv.nonce));
	sg_init_one(&list, data, stream->output.length);
	skcipher_request_set_sync_tfm(request, cipher);
	skcipher_request_set_callback(request, CRYPTO_TFM_REQ_MAY_SLEEP, NULL, NULL);
	skcipher_request_set_crypt(request, &list, &list, stream->output.length, &iv);
	error = crypto_skcipher_encrypt(request);
	skcipher_request_zero(request);
	return error;
}

static int ft_random_fill(const struct fixedtime_keystream *stream)
{
	u64 length = stream->output.length;
	struct crypto_sync_skcipher *cipher;
	void *data;
	int error;

	if (length > FIXEDTIME_RANDOM_MAX)
		return -EINVAL;
	if (!ft_cipher)
		return -EOPNOTSUPP;
	if (!length)
		return 0;

	data = kzalloc(length, GFP_KERNEL);
	if (!data)
		return -ENOMEM;
	cipher = crypto_alloc_sync_skcipher(FT_CIPHER, 0, 0);
	if (IS_ERR(cipher)) {
		error = PTR_ERR(cipher);
		goto free_data;
	}
	error = ft_random_encrypt(cipher, stream, data);
	if (!error && copy_to_user(u64_to_user_ptr(stream->output.buffer), data, length))
		error = -EFAULT;
	crypto_free_sync_skcipher(cipher);
free_data:
	kfree_sensitive(data);
	return error;
}

static int ft_random_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	struct fixedtime_keystream stream = {};
	size_t size = command == FIXEDTIME_IOC_RANDOM ? sizeof(stream.output) : sizeof(stream);
	int error;

	if (command != FIXEDTIME_IOC_RANDOM && command != FIXEDTIME_IOC_KEYSTREAM)
		return -ENOIOCTLCMD;
	error = ft_request_read(&stream, size, size, 0, argument);
	if (!error && command == FIXEDTIME_IOC_RANDOM)
		error = get_random_bytes_wait(stream.key, sizeof(stream.key));
	if (!error)
		error = ft_random_fill(&stream);
	memzero_explicit(&stream, sizeof(stream));
	return error;
}

static int ft_random_init(void)
{
	if (ft_hook_allowed(FT_CIPHER))
		ft_cipher = crypto_alloc_sync_skcipher(FT_CIPHER, 0, 0);
	if (IS_ERR_OR_NULL(ft_cipher)) {
		ft_cipher = NULL;
		ft_hook_missing(FT_CIPHER);
	} else {
		ft_features |= FIXEDTIME_FEATURE_RANDOM;
	}
	return 0;
}

static void ft_random_exit(void)
{
	if (ft_cipher)
		crypto_free_sync_skcipher(ft_cipher);
}

const struct ft_subsystem ft_random_subsystem = {
	.init = ft_random_init,
	.exit = ft_random_exit,
	.ioctl = ft_random_ioctl,
};
