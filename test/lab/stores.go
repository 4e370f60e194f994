package lab

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"
)

// Store is a running Prometheus or VictoriaMetrics.
type Store struct {
	*Process
	// Address is its host and port, and URL the same with a scheme.
	Address, URL string
	flushPath    string
}

// StartPrometheus starts one that scrapes nothing and accepts a month of the past.
func (l *Lab) StartPrometheus(ctx context.Context, flags ...string) (*Store, error) {
	return l.StartScraping(ctx, "{}", flags...)
}

// StartScraping starts a Prometheus with a configuration.
func (l *Lab) StartScraping(ctx context.Context, yaml string, flags ...string) (*Store, error) {
	config, err := l.write("prometheus.yaml", yaml)
	if err != nil {
		return nil, err
	}
	return l.startStore(ctx, Prometheus, "--web.listen-address=", "/-/ready", append([]string{
		"--config.file=" + config, "--storage.tsdb.path=prometheus", "--web.enable-remote-write-receiver",
		// One block of time for everything, so that no sample is too old for it.
		"--storage.tsdb.retention.time=90d", "--storage.tsdb.min-block-duration=80d", "--storage.tsdb.max-block-duration=80d",
	}, flags...))
}

// StartVictoriaMetrics starts a single-node one.
func (l *Lab) StartVictoriaMetrics(ctx context.Context, flags ...string) (*Store, error) {
	s, err := l.startStore(ctx, VictoriaMetrics, "-httpListenAddr=", "/health", append([]string{"-storageDataPath=victoria", "-retentionPeriod=3"}, flags...))
	if err == nil {
		s.flushPath = "/internal/force_flush"
	}
	return s, err
}

func (l *Lab) startStore(ctx context.Context, program, listenFlag, healthPath string, flags []string) (*Store, error) {
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	s := &Store{Address: fmt.Sprint("127.0.0.1:", ports[0])}
	s.URL = "http://" + s.Address
	s.Process, err = l.start(ctx, program, answers(s.URL+healthPath), append(flags, listenFlag+s.Address)...)
	return s, err
}

// Labels names a series, with the metric under "__name__".
type Labels map[string]string

// With returns the labels and more, given as names and values in turn.
func (l Labels) With(pairs ...string) Labels {
	more := maps.Clone(l)
	for i := 0; i < len(pairs); i += 2 {
		more[pairs[i]] = pairs[i+1]
	}
	return more
}

// Series is samples under one name, in order of time.
type Series struct {
	Labels  Labels
	Samples []Sample
}

// Sample is a value at a time.
type Sample struct {
	Time  time.Time
	Value float64
}

// Write sends series by the remote write protocol. Each must continue where it left off.
func (s *Store) Write(ctx context.Context, all []Series) error {
	field := func(to []byte, number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), content)
	}
	var message, encoded, pair []byte
	for _, series := range all {
		encoded = encoded[:0]
		for _, name := range slices.Sorted(maps.Keys(series.Labels)) {
			if value := series.Labels[name]; value != "" {
				encoded = field(encoded, 1, field(field(nil, 1, []byte(name)), 2, []byte(value)))
			}
		}
		for _, sample := range series.Samples {
			pair = protowire.AppendFixed64(protowire.AppendTag(pair[:0], 1, protowire.Fixed64Type), math.Float64bits(sample.Value))
			pair = protowire.AppendVarint(protowire.AppendTag(pair, 2, protowire.VarintType), uint64(sample.Time.UnixMilli()))
			encoded = field(encoded, 2, pair)
		}
		if len(series.Samples) > 0 {
			message = field(message, 1, encoded)
		}
	}
	header := http.Header{"Content-Encoding": {"snappy"}, "Content-Type": {"application/x-protobuf"}}
	return request(ctx, http.MethodPost, s.URL+"/api/v1/write", header, bytes.NewReader(snappy.Encode(nil, message)))
}

// Flush makes all that was written visible to queries.
func (s *Store) Flush(ctx context.Context) error {
	if s.flushPath == "" {
		return nil
	}
	return answers(s.URL + s.flushPath)(ctx)
}
