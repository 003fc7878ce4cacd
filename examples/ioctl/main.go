// SPDX-License-Identifier: MIT
// Protects a loop through /dev/fixedtime alone, with no libfixedtime, and prints "class,ns" rows.
//
// It shows the ABI of docs/abi.md. Its way out of the pad is simpler than the
// library's, and is not claimed to hide differences of nanoseconds.
package main

import (
	"flag"
	"fmt"
	"log"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// From fixedtime_abi.h.
const (
	abiVersion     = 1
	neededFeatures = 1<<0 | 1<<1 | 1<<2 // counters, cleanse, random

	iocInfo    = 0xC008F700
	iocAttach  = 0xC008F701
	iocCleanse = 0xC008F703
	iocRandom  = 0xC008F704

	pageSize, mmapCounters, mmapControl = 4096, 0x0000, 0x1000
	phaseOutside, phaseWork, phasePad   = 0, 1, 2
	clockMonotonic                      = 1
	maxChargedInterrupts                = 4096
)

type request struct{ size, flags uint32 }

type info struct {
	request
	abiVersion, _ uint32
	features      uint64
	_             [3]uint64
}

type random struct {
	request
	buffer *byte
	length uint64
}

type counters struct {
	sequence, interrupts, nmis, preemptions, preemptedNs, blocks, faults, migrations, broken uint64
}

type control struct {
	phase, clock             uint32
	entries, start, budgetNs uint64
	_                        [5]uint64
	overtimes, _             uint64
	name                     [64]byte
	overruns                 uint64
}

// A thread's attachment to the module.
type thread struct {
	fd       int
	counters *counters
	control  *control
}

// What has come from outside.
type events struct{ interrupts, preemptions, preemptedNs uint64 }

func must(what string, err error) {
	if err != nil {
		log.Fatalf("%s: %v; is the module loaded, and are you in the group fixedtime?", what, err)
	}
}

func (t *thread) ioctl(number uintptr, header *request, size uintptr) {
	header.size = uint32(size)
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(t.fd), number, uintptr(unsafe.Pointer(header)))
	if errno != 0 {
		log.Fatalf("ioctl %#x: %v", number, errno)
	}
}

func (t *thread) mapPage(offset int64, protection int) unsafe.Pointer {
	page, err := syscall.Mmap(t.fd, offset, pageSize, protection, syscall.MAP_SHARED|syscall.MAP_POPULATE)
	must("mmap", err)
	return unsafe.Pointer(&page[0])
}

func attach(name string) *thread {
	runtime.LockOSThread() // the descriptor will belong to this thread
	fd, err := syscall.Open("/dev/fixedtime", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	must("/dev/fixedtime", err)
	t := &thread{fd: fd}

	var about info
	t.ioctl(iocInfo, &about.request, unsafe.Sizeof(about))
	if about.abiVersion != abiVersion || about.features&neededFeatures != neededFeatures {
		log.Fatalf("the module has ABI %d and features %#x, which do not suffice", about.abiVersion, about.features)
	}
	t.ioctl(iocAttach, &request{}, unsafe.Sizeof(request{}))
	t.counters = (*counters)(t.mapPage(mmapCounters, syscall.PROT_READ))
	t.control = (*control)(t.mapPage(mmapControl, syscall.PROT_READ|syscall.PROT_WRITE))
	copy(t.control.name[:len(t.control.name)-1], name)
	return t
}

func (t *thread) fill(bytes []byte) {
	argument := random{buffer: &bytes[0], length: uint64(len(bytes))}
	t.ioctl(iocRandom, &argument.request, unsafe.Sizeof(argument))
}

// The kernel may write between any two loads; the sequence number tells.
func (t *thread) events() (e events) {
	for c := t.counters; ; {
		sequence := atomic.LoadUint64(&c.sequence)
		e.interrupts = atomic.LoadUint64(&c.interrupts) + atomic.LoadUint64(&c.nmis)
		e.preemptions, e.preemptedNs = atomic.LoadUint64(&c.preemptions), atomic.LoadUint64(&c.preemptedNs)
		if atomic.LoadUint64(&c.sequence) == sequence {
			return
		}
	}
}

// Go's own clock does not give CLOCK_MONOTONIC's absolute value, which the module needs.
func now() uint64 {
	var t syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&t)), 0)
	return uint64(t.Nano())
}

// How far the events since base move the deadline of work that never blocks.
func (t *thread) extension(base events) uint64 {
	const penaltyNs, refillNs = 50_000, 50_000
	e := t.events()
	interrupts := e.interrupts - base.interrupts
	if interrupts > maxChargedInterrupts {
		interrupts = maxChargedInterrupts
	}
	return interrupts*penaltyNs + (e.preemptedNs - base.preemptedNs) + (e.preemptions-base.preemptions)*refillNs
}

//go:noinline
func spin(turns int) {
	for i := 0; i < turns; i++ {
	}
}

func (t *thread) protect(budgetNs uint64, work func()) {
	const slackNs, stageNs = 5_000, 10_000
	var noise [5]byte
	t.fill(noise[:])
	if atomic.LoadUint64(&t.counters.broken) != 0 {
		log.Fatal(`the module can no longer protect this thread; see "fixedtime events"`)
	}

	c, base := t.control, t.events()
	start := now()
	atomic.StoreUint32(&c.clock, clockMonotonic)
	atomic.StoreUint64(&c.start, start)
	atomic.StoreUint64(&c.budgetNs, budgetNs)
	atomic.AddUint64(&c.entries, 1)
	atomic.StoreUint32(&c.phase, phaseWork)

	defer func() { // so that a panic is padded too
		atomic.StoreUint32(&c.phase, phasePad)
		var rung uint
		var target uint64
		for {
			time := now()
			if target = start + budgetNs<<rung + t.extension(base); time > target+slackNs {
				if rung++; rung == 1 {
					atomic.AddUint64(&c.overtimes, 1)
				}
			} else if time >= target {
				break
			}
		}
		for _, turns := range noise { // blur the phase at which the wait saw the deadline
			spin(46 + int(turns))
			for target += stageNs; now() < target; {
			}
		}
		atomic.StoreUint32(&c.phase, phaseOutside)
	}()
	work()
}

func main() {
	calls := flag.Int("calls", 100, "how many calls to time")
	budgetNs := flag.Uint64("budget", 1_000_000, "the budget in nanoseconds; 0 runs unprotected")
	flag.Parse()
	log.SetFlags(0)
	if *calls < 1 || *calls > 4096 {
		log.Fatal("-calls is out of range; write 1 to 4096")
	}
	debug.SetGCPercent(-1) // a collection would stop the thread at the program's own choice

	t := attach("go-example")
	secrets, times := make([]byte, *calls), make([]uint64, *calls)
	t.fill(secrets)
	for i, secret := range secrets {
		work := func() { spin(100 + 2000*int(secret&1)) }
		start := now()
		if *budgetNs == 0 {
			work()
		} else {
			t.protect(*budgetNs, work)
		}
		times[i] = now() - start
	}
	t.ioctl(iocCleanse, &request{}, unsafe.Sizeof(request{})) // else done before another user runs

	fmt.Println("class,ns")
	for i, secret := range secrets {
		fmt.Printf("%d,%d\n", secret&1, times[i])
	}
	log.Printf("%d interrupts, %d overtimes", t.counters.interrupts, t.control.overtimes)
}
