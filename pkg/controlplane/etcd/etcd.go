// Package etcd runs the embedded etcd member.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"

	"appliance/pkg/lifecycle"
	"appliance/pkg/logging"
)

// Run is the component. It is ready once the member has a leader.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	boot := firstBoot{opts.Dir, opts.Created}
	if err := boot.begin(); err != nil {
		return err
	}
	config, err := opts.config()
	if err != nil {
		return err
	}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logging.Zap(h.Log, opts.Abort))
	var clients atomic.Pointer[grpc.Server]
	config.ServiceRegister = clients.Store
	member, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	defer func() {
		// Close would give the watches that are still open seven seconds.
		if server := clients.Load(); server != nil {
			server.Stop()
		}
		// Close waits for the listeners, which wait for the member to be ready
		// or stopped.
		member.Server.Stop()
		member.Close()
	}()

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-running.Done():
		case err := <-member.Err():
			stop(fmt.Errorf("serving: %w", err))
		case <-member.Server.StopNotify():
			stop(errors.New("the member stopped by itself; its last log lines say why"))
		}
	}()

	elected := lifecycle.Closed(member.Server.ReadyNotify(), errors.New("none is elected yet"))
	if err := h.Wait(running, "a leader", elected); err != nil {
		return err
	}
	if err := boot.finish(); err != nil {
		return err
	}
	h.Check(func(ctx context.Context) error { return check(ctx, member.Server) })
	h.Alive(func(ctx context.Context) error {
		// A serializable read needs no other member.
		_, err := member.Server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), CountOnly: true, Serializable: true})
		return err
	})
	h.Ready()
	<-running.Done()
	return context.Cause(running)
}

func check(ctx context.Context, server *etcdserver.EtcdServer) error {
	if alarms := server.Alarms(); len(alarms) > 0 {
		return fmt.Errorf("it has raised the alarm %s, and refuses writes", alarms[0].Alarm)
	}
	// A linearizable read needs a leader and a quorum.
	_, err := server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), CountOnly: true})
	return err
}
