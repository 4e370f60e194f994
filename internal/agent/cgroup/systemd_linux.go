package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// Manager is a connection to systemd, which reconnects whenever it breaks. It is not safe for concurrent use.
type Manager struct {
	// Socket is systemd's private socket, which needs no D-Bus daemon.
	Socket string

	conn *dbus.Conn
}

// Close ends the connection. The next call makes another.
func (m *Manager) Close() {
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

func (m *Manager) dial() (*godbus.Conn, error) {
	conn, err := godbus.Dial("unix:path=" + godbus.EscapeBusAddressValue(m.Socket))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]godbus.Auth{godbus.AuthExternal(strconv.Itoa(os.Getuid()))}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// call runs a request. It tries once more if an old connection turns out to be broken, as it is after a daemon-reexec.
func (m *Manager) call(ctx context.Context, do func(context.Context, *dbus.Conn) error) error {
	old := m.conn != nil
	err := m.try(ctx, do)
	if err != nil && old && m.conn == nil {
		err = m.try(ctx, do)
	}
	return err
}

// try runs a request once, and connects first if needed. It drops the connection after a failure that is not systemd's
// own answer.
func (m *Manager) try(ctx context.Context, do func(context.Context, *dbus.Conn) error) (err error) {
	if m.conn == nil {
		m.conn, err = dbus.NewConnection(m.dial)
		if err != nil {
			return fmt.Errorf("connecting to systemd at %s: %w", m.Socket, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second) // A daemon-reload delays every call.
	defer cancel()
	err = do(ctx, m.conn)
	if _, answered := errors.AsType[godbus.Error](err); err != nil && !answered {
		m.Close()
	}
	return err
}

// Reachable returns nil if systemd accepts a connection.
func (m *Manager) Reachable(ctx context.Context) error {
	return m.call(ctx, func(context.Context, *dbus.Conn) error { return nil })
}

// Service is a transient unit that runs a shell script.
type Service struct {
	Name, Description string
	// Script is run three times: with the argument "check", which must succeed, then with "run", and with "finally"
	// however "run" ends.
	Script string
}

// Start runs a service on the host, outside every pod, in place of any that has its name.
func (m *Manager) Start(ctx context.Context, s Service) error {
	// The script comes on standard input: at a daemon-reload, systemd 252 garbles one that is an argument.
	command := func(property, stage string) dbus.Property {
		p := dbus.PropExecStart([]string{"/bin/sh", "-s", stage}, false)
		p.Name = property
		return p
	}
	properties := []dbus.Property{
		dbus.PropDescription(s.Description),
		command("ExecStartPre", "check"),
		command("ExecStart", "run"),
		command("ExecStopPost", "finally"),
		{Name: "StandardInput", Value: godbus.MakeVariant("data")},
		{Name: "StandardInputData", Value: godbus.MakeVariant([]byte(s.Script))},
		{Name: "CollectMode", Value: godbus.MakeVariant("inactive-or-failed")},
		{Name: "OOMScoreAdjust", Value: godbus.MakeVariant(int32(-1000))},
	}
	if err := m.Stop(ctx, s.Name); err != nil {
		return err
	}
	return m.job(ctx, func(ctx context.Context, conn *dbus.Conn, result chan<- string) (int, error) {
		return conn.StartTransientUnitContext(ctx, s.Name, "replace", properties, result)
	})
}

// Stop ends a service, if there is one, and waits until its script's "finally" stage has run.
func (m *Manager) Stop(ctx context.Context, name string) error {
	err := m.job(ctx, func(ctx context.Context, conn *dbus.Conn, result chan<- string) (int, error) {
		return conn.StopUnitContext(ctx, name, "replace", result)
	})
	if answer, ok := errors.AsType[godbus.Error](err); ok && answer.Name == "org.freedesktop.systemd1.NoSuchUnit" {
		return nil
	}
	return err
}

// job starts a systemd job, and waits for its result.
func (m *Manager) job(ctx context.Context, start func(context.Context, *dbus.Conn, chan<- string) (int, error)) error {
	return m.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		result := make(chan string, 1)
		if _, err := start(ctx, conn, result); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case outcome := <-result:
			if outcome != "done" {
				return fmt.Errorf("systemd's job ended as %q", outcome)
			}
			return nil
		}
	})
}

// Running reports whether a service is active.
func (m *Manager) Running(ctx context.Context, name string) (running bool) {
	err := m.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		state, err := conn.GetUnitPropertyContext(ctx, name, "ActiveState")
		running = err == nil && state.Value.Value() == "active"
		return err
	})
	return err == nil && running
}
