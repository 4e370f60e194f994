package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/source/kube"
	"plimsoll.dev/plimsoll/internal/source/prometheus"
)

// noPrometheus is the value of --prometheus that switches the search for one off.
const noPrometheus = "none"

// liveFlags say how to reach a cluster and its Prometheus.
type liveFlags struct {
	kube          kube.Flags
	url           string
	prometheus    prometheus.Options
	history, step v1alpha1.Duration
}

func (f *liveFlags) register(cmd *cobra.Command) {
	f.registerAccess(cmd)
	flags := cmd.Flags()
	flags.TextVar(&f.history, "history", v1alpha1.Duration(14*24*time.Hour), "`DURATION` of history to ask Prometheus for")
	flags.TextVar(&f.step, "step", v1alpha1.Duration(5*time.Minute), "`DURATION` between the samples that are taken")
}

// registerAccess adds only the flags that reach the cluster and Prometheus.
func (f *liveFlags) registerAccess(cmd *cobra.Command) {
	flags, p := cmd.Flags(), &f.prometheus
	f.kube.Register(flags)
	flags.StringVar(&f.url, "prometheus", "", "`URL` of Prometheus, or none; by default one is looked for in a live cluster")
	flags.StringVar(&p.TokenFile, "prometheus-token-file", "", "`FILE` that holds a bearer token")
	flags.StringVar(&p.Username, "prometheus-username", "", "`NAME` for basic authentication")
	flags.StringVar(&p.PasswordFile, "prometheus-password-file", "", "`FILE` that holds its password")
	flags.StringArrayVar(&p.Headers, "prometheus-header", nil, "`HEADER` to send, such as \"X-Scope-OrgID: team\"; repeatable")
	flags.StringVar(&p.CAFile, "prometheus-ca", "", "`FILE` of the certificate authority to trust")
	flags.StringVar(&p.CertFile, "prometheus-cert", "", "`FILE` of a client certificate")
	flags.StringVar(&p.KeyFile, "prometheus-key", "", "`FILE` of its key")
	flags.BoolVar(&p.Insecure, "prometheus-insecure", false, "do not verify Prometheus's certificate")
	flags.StringVar(&p.SigV4Region, "prometheus-sigv4-region", "", "AWS `REGION` to sign requests for")
	flags.StringVar(&p.Cluster, "prometheus-cluster", "", "`NAME` of this cluster in a store that holds several")
	flags.StringToStringVar(&p.Labels, "prometheus-label", nil, "`ROLE=LABEL` where the cluster, namespace, pod or container label has another name")
}

func (f *liveFlags) hasURL() bool { return f.url != "" && f.url != noPrometheus }

func (f *liveFlags) check() error {
	const mostSteps = 200_000
	switch step := time.Duration(f.step); {
	case step < time.Second || step%time.Second != 0:
		return errors.New("--step must be a whole number of seconds, such as 5m")
	case f.history < f.step:
		return errors.New("--history must be at least one --step")
	case f.hasURL() && f.history/f.step > mostSteps:
		return fmt.Errorf("--history is over %d steps; shorten it or lengthen --step", mostSteps)
	default:
		return f.checkAccess()
	}
}

func (f *liveFlags) checkAccess() error {
	if p := f.prometheus; !f.hasURL() && (p.TokenFile+p.Username+p.PasswordFile+p.CAFile+p.CertFile+p.KeyFile+p.SigV4Region != "" || p.Insecure) {
		return errors.New("credentials for Prometheus need its URL: pass --prometheus")
	}
	return nil
}

// interruptible turns Ctrl-C into the end of a context, for work that has files to tidy when it stops.
func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
}

func (s *sources) readLive(namespace string) (err error) {
	if s.client, err = s.live.kube.Connect(s.cmd.Context()); err != nil {
		return err
	}
	progress(s.cmd, "Reading %s", s.client.Server)
	s.objects, err = s.client.Objects(s.cmd.Context(), namespace)
	return err
}

// readKubelets adds the settings of a live cluster's kubelets, where they can be read.
func (s *sources) readKubelets() {
	if s.client != nil {
		s.objects.Kubelets = s.client.Kubelets(s.cmd.Context(), s.objects.Nodes)
	}
}

// errNoStore is returned when a cluster has no Service that looks like Prometheus.
var errNoStore = errors.New("no Service looks like Prometheus")

// store returns the Prometheus at the given URL, or else the first in the cluster that has container metrics.
func (f *liveFlags) store(ctx context.Context, client *kube.Client, services []*corev1.Service) (*prometheus.Store, error) {
	if f.hasURL() {
		c, err := prometheus.New(f.url, f.prometheus)
		if err != nil {
			return nil, err
		}
		return c.Probe(ctx, time.Now())
	}
	var first error
	for _, candidate := range client.Stores(services) {
		c, err := prometheus.Through(candidate.Client, candidate.URL, "Service "+candidate.Name, f.prometheus)
		if err != nil {
			return nil, err
		}
		store, err := c.Probe(ctx, time.Now())
		if err == nil {
			return store, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, errNoStore)
}

// anyStore is store, but one at a URL need not have container metrics.
func (f *liveFlags) anyStore(ctx context.Context, client *kube.Client, services []*corev1.Service) (*prometheus.Client, error) {
	if f.hasURL() {
		return prometheus.New(f.url, f.prometheus)
	}
	store, err := f.store(ctx, client, services)
	if err != nil {
		return nil, err
	}
	return store.Client, nil
}

// findStore returns nil if there is to be no history from Prometheus. Not
// finding one is a note in the output, unless the flags show that one is expected.
func (s *sources) findStore() (*prometheus.Store, error) {
	if !s.live.hasURL() && (s.client == nil || s.live.url == noPrometheus) {
		return nil, nil
	}
	ctx := s.cmd.Context()
	store, err := s.live.store(ctx, s.client, s.objects.Services)
	p := s.live.prometheus
	expected := s.live.hasURL() || p.Cluster != "" || len(p.Labels)+len(p.Headers) > 0
	if err != nil && !expected && ctx.Err() == nil && !errors.Is(err, prometheus.ErrSeveralClusters) {
		s.objects.Notes = append(s.objects.Notes, fmt.Sprintf(
			"There is no usage history: %v. Pass --prometheus URL, or gather one with collect --watch.", err))
		return nil, nil
	}
	return store, err
}
