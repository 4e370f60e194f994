package kube

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The client-side rate limit. client-go's default of 5 requests a second is too low to list a large cluster.
const (
	requestsPerSecond = 50
	requestBurst      = 100
)

// Flags are kubectl's connection flags.
type Flags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	set        *pflag.FlagSet
}

// Register adds the flags. Help shows only the two that most people need.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.set = pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{} // Plimsoll has its own --namespace, which narrows the output.
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.CurrentContext.Description = "`NAME` of the kubeconfig context; kubectl's other connection flags work too"
	clientcmd.BindOverrideFlags(&f.overrides, f.set, names)
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != clientcmd.FlagContext })
	f.set.StringVar(&f.kubeconfig, "kubeconfig", "", "`FILE` to use instead of $KUBECONFIG or ~/.kube/config")
	flags.AddFlagSet(f.set)
}

// Given returns the name of a connection flag that the user has set, or "" if there is none.
func (f *Flags) Given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = flag.Name
		}
	})
	return name
}

// Config loads the kubeconfig, or inside a pod its service account.
func (f *Flags) Config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	rules.MigrationRules = nil // Migration would write to the user's home directory.
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster was given: there is no kubeconfig; pass --kubeconfig, pass -f with saved objects, or try --demo")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS = requestsPerSecond
	config.Burst = requestBurst
	return config, nil
}

// Connect loads the configuration and checks that the API server answers.
func (f *Flags) Connect(ctx context.Context) (*Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	return Connect(ctx, config)
}
