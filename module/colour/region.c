// SPDX-License-Identifier: GPL-2.0
/*
 * Coloured regions. Each is a private mapping of a file of zeros, so its pages
 * are anonymous copies: charged, locked and inherited as any others are.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "colour.h"

/* The page is only copied from. A read gets here only if the fault probe was missed. */
static vm_fault_t ft_region_fault(struct vm_fault *fault)
{
	if (!(fault->flags & FAULT_FLAG_WRITE))
		return VM_FAULT_SIGBUS;
	fault->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return fault->page ? 0 : VM_FAULT_OOM;
}

/*
 * fork() unlocks the child's copy of each mapping, and then calls this, with
 * both address spaces locked for writing. Splits and moves keep their flags.
 */
static void ft_region_open(struct vm_area_struct *vma)
{
	if (vma->vm_mm == current->mm)
		return;
	ft_space_enter(vma->vm_mm, GFP_KERNEL | __GFP_NOFAIL);
	if (vma->vm_flags & VM_LOCKED)
		return;
	vm_flags_set(vma, VM_LOCKED);
	vma->vm_mm->locked_vm += vma_pages(vma);
}

static const struct vm_operations_struct ft_region_vm_operations = {
	.open = ft_region_open,
	.fault = ft_region_fault,
};

/* The mapping holds its file, and the file its region and that one's owner. */
struct ft_borrower *ft_region_borrower(const struct vm_area_struct *vma)
{
	return vma->vm_ops == &ft_region_vm_operations ? vma->vm_file->private_data : NULL;
}

static int ft_region_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_MAYSHARE)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTDUMP);
	vma->vm_ops = &ft_region_vm_operations;
	return 0;
}

static void ft_region_free(struct ft_borrower *region)
{
	ft_owner_put(region->owner);
	kfree(region);
}

static int ft_region_release(struct inode *inode, struct file *file)
{
	ft_region_free(file->private_data);
	return 0;
}

static const struct file_operations ft_region_operations = {
	.owner = THIS_MODULE,
	.mmap = ft_region_mmap,
	.release = ft_region_release,
};

static struct file *ft_region_create(struct ft_owner *owner)
{
	struct ft_borrower *region;
	struct file *file;

	/* The audit finds regions through their address space. */
	region = ft_space_enter(current->mm, GFP_KERNEL)
			 ? kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT)
			 : NULL;
	if (!region) {
		ft_owner_put(owner);
		return ERR_PTR(-ENOMEM);
	}
	region->owner = owner;
	file = anon_inode_getfile("[fixedtime-colours]", &ft_region_operations, region, O_RDONLY);
	if (IS_ERR(file))
		ft_region_free(region);
	return file;
}

static int ft_region_fill(struct file *file, struct fixedtime_colour_region *request)
{
	struct ft_borrower *region = file->private_data;
	unsigned long address, stuck;
	int error;

	if (request->length > ft_pool_count(region->owner->colours).held * PAGE_SIZE)
		return -ENOSPC;
	address = vm_mmap(file, 0, request->length, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_LOCKED, 0);
	if (IS_ERR_VALUE(address))
		return address;
	/* Locking has filled it, but reports no failure. */
	error = READ_ONCE(region->missed) ? -ENOSPC
					  : ft_remap(region, ft_region_borrower, address,
						     address + request->length, &stuck);
	if (error) {
		vm_munmap(address, request->length);
		return error;
	}
	WRITE_ONCE(region->promised, true);
	request->address = address;
	return 0;
}

int ft_region_map(struct ft_owner *owner, struct fixedtime_colour_region *request)
{
	struct file *file;
	int error;

	file = ft_region_create(owner);
	if (IS_ERR(file))
		return PTR_ERR(file);
	error = ft_region_fill(file, request);
	fput(file);
	return error;
}
