package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// serviceLoad is the share of the machine that the service uses.
const serviceLoad = 0.22

// job is what a child process is told to do, once it is in its group.
type job struct {
	// Steps is the work in one request, or in one unit of batch.
	Steps int
	// Length and Seed are set for the service. Batch runs until its input ends.
	Length time.Duration
	Seed   uint64
	// Slice is the time slice that the service's threads ask the kernel for, if any.
	Slice time.Duration
}

// outcome is what a child answers.
type outcome struct {
	// Latencies has each request's, for the service.
	Latencies []time.Duration
	// Stolen is the share of the machine's time in which a hypervisor ran something else.
	Stolen float64
	// Rate is requests or units in a second, and Busy the share of the machine's CPU that was in use meanwhile.
	Rate, Busy float64
}

func work(steps int) {
	var state uint64
	for i := range steps {
		state = (state^state>>29)*0x9e3779b97f4a7c15 + uint64(i)
	}
	if state == 1 { // Using the result keeps the compiler from dropping the loop.
		runtime.Gosched()
	}
}

// calibrate returns the steps that take a millisecond.
func calibrate() int {
	const steps = 2_000_000
	best := time.Hour
	for range 50 {
		start := time.Now()
		work(steps)
		best = min(best, time.Since(start))
	}
	return int(steps * time.Millisecond / best)
}

func clock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // That clock always exists.
	return time.Duration(now.Nano())
}

// sleepUntil keeps Go's scheduler out of it. Told of a sleep, that would poll
// every 20 microseconds from a thread of its own, which adds a fifth to the service's load.
func sleepUntil(at time.Duration) {
	until := unix.NsecToTimespec(int64(at))
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.RawSyscall6(unix.SYS_CLOCK_NANOSLEEP, unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&until)), 0, 0, 0)
	}
}

// ticks are what all CPUs together have spent their time on.
type ticks struct{ busy, idle, stolen float64 }

func machineTime() (ticks, error) {
	var user, nice, system, idle, waiting, hard, soft, stolen float64
	text, err := os.ReadFile("/proc/stat")
	if err == nil {
		_, err = fmt.Sscan(strings.TrimPrefix(string(text), "cpu"), &user, &nice, &system, &idle, &waiting, &hard, &soft, &stolen)
	}
	return ticks{busy: user + nice + system + hard + soft, idle: idle + waiting, stolen: stolen}, err
}

// threads runs a function on each of some threads, and waits for them.
func threads(count int, run func()) {
	runtime.GOMAXPROCS(count)
	var all sync.WaitGroup
	for range count {
		all.Go(run)
	}
	all.Wait()
}

func child() error {
	var j job
	input := bufio.NewReader(os.Stdin)
	if err := json.NewDecoder(input).Decode(&j); err != nil {
		return err
	}
	start := clock()
	before, startErr := machineTime()
	var result outcome
	var count int
	if j.Length > 0 {
		result.Latencies = serve(j)
		count = len(result.Latencies)
	} else {
		count = crunch(j, input)
	}
	after, err := machineTime()
	if err := errors.Join(startErr, err); err != nil {
		return err
	}
	busy, idle, stolen := after.busy-before.busy, after.idle-before.idle, after.stolen-before.stolen
	result.Rate = float64(count) / (clock() - start).Seconds()
	result.Busy, result.Stolen = busy/(busy+idle), stolen/(busy+idle+stolen)
	return json.NewEncoder(os.Stdout).Encode(result)
}

// serve is an open loop: requests arrive at random whether or not it keeps up,
// and each one's latency counts from its arrival.
func serve(j job) []time.Duration {
	random, gap := rand.New(rand.NewPCG(j.Seed, 0)), float64(time.Millisecond)/serviceLoad/float64(runtime.NumCPU())
	var times []time.Duration
	start := clock() + 50*time.Millisecond
	for at := start; at < start+j.Length; at += time.Duration(random.ExpFloat64() * gap) {
		times = append(times, at)
	}
	var next atomic.Int64
	threads(runtime.NumCPU(), func() {
		runtime.LockOSThread()
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL, Runtime: uint64(j.Slice)}, 0); err != nil {
			log.Fatal(err)
		}
		for i := next.Add(1) - 1; i < int64(len(times)); i = next.Add(1) - 1 {
			sleepUntil(times[i])
			work(j.Steps)
			times[i] = clock() - times[i]
		}
	})
	return times
}

func crunch(j job, input io.Reader) (units int) {
	var done atomic.Int64
	var stop atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, input) // An error ends the job, just as the end of the input does.
		stop.Store(true)
	}()
	threads(4*runtime.NumCPU(), func() {
		for !stop.Load() {
			work(j.Steps)
			done.Add(1)
		}
	})
	return int(done.Load())
}
