// Package prometheus reads a usage history from Prometheus, or from a store that speaks its query API.
package prometheus

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/sigv4"
)

// Options says how to reach a store, and how its series are labelled.
type Options struct {
	// TokenFile holds a bearer token.
	TokenFile string
	// Username and PasswordFile are for basic authentication, which the URL can carry too.
	Username, PasswordFile string
	// Headers are "Name: value" or "Name=value".
	Headers []string
	// CAFile, CertFile and KeyFile hold PEM.
	CAFile, CertFile, KeyFile string
	Insecure                  bool
	// SigV4Region signs requests for Amazon's managed service, with the usual AWS credentials.
	SigV4Region string

	// Cluster is the value of the cluster label to select.
	Cluster string
	// Labels renames cluster, namespace, pod or container.
	Labels map[string]string
}

// requestTimeout is a little over Prometheus's own default for a query.
const requestTimeout = 150 * time.Second

// New returns a client for a URL, which may have a path prefix.
func New(address string, o Options) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// The error would repeat the URL, and any password in it.
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, errors.New("--prometheus is not an http or https URL")
	}
	user := base.User
	base.User = nil
	transport, err := o.transport()
	if err != nil {
		return nil, err
	}
	c, err := Through(&http.Client{Transport: transport, Timeout: requestTimeout}, base, base.Host+base.Path, o)
	if err != nil {
		return nil, err
	}
	c.hasty = false
	return c, o.authorize(c.header, user)
}

// Through returns a client that uses another's transport and credentials. Name is what messages call the store.
func Through(client *http.Client, base *url.URL, name string, o Options) (*Client, error) {
	direct := *client
	// A redirect is usually to a login page, and must not be sent our headers.
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c := &Client{Name: name, http: &direct, base: base, header: http.Header{}, options: o, backoff: 500 * time.Millisecond, hasty: true}
	for i, header := range o.Headers {
		cut := strings.IndexAny(header, ":=")
		if cut < 1 || strings.ContainsAny(header[:cut], " \t") || strings.ContainsAny(header, "\r\n") {
			return nil, fmt.Errorf("--prometheus-header number %d is not of the form Name: value", i+1)
		}
		c.header.Add(header[:cut], strings.TrimSpace(header[cut+1:]))
	}
	for role, label := range o.Labels {
		if !labelRole.MatchString(role) || !labelName.MatchString(label) {
			return nil, errors.New("--prometheus-label takes cluster, namespace, pod or container, then = and a label's name")
		}
	}
	return c, nil
}

var (
	labelRole = regexp.MustCompile(`^(cluster|namespace|pod|container)$`)
	labelName = regexp.MustCompile(`^[a-zA-Z_]\w*$`)
)

func (o Options) authorize(header http.Header, user *url.Userinfo) error {
	username, password := cmp.Or(o.Username, user.Username()), ""
	if user != nil {
		password, _ = user.Password()
	}
	token, err := secret(o.TokenFile, "")
	password, passwordErr := secret(o.PasswordFile, password)
	switch {
	case err != nil || passwordErr != nil:
		return errors.Join(err, passwordErr)
	case (token != "" && username != "") || (o.SigV4Region != "" && token+username != ""):
		return errors.New("give Prometheus only one of a token, a user name and a SigV4 region")
	case password != "" && username == "":
		return errors.New("--prometheus-password-file needs --prometheus-username")
	case token != "":
		header.Set("Authorization", "Bearer "+token)
	case username != "":
		(&http.Request{Header: header}).SetBasicAuth(username, password)
	}
	return nil
}

func secret(path, otherwise string) (string, error) {
	if path == "" {
		return otherwise, nil
	}
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

func (o Options) transport() (http.RoundTripper, error) {
	config := &tls.Config{InsecureSkipVerify: o.Insecure}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", o.CAFile)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the client certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	if o.SigV4Region == "" {
		return transport, nil
	}
	signing, err := sigv4.NewSigV4RoundTripper(&sigv4.SigV4Config{Region: o.SigV4Region}, transport)
	if err != nil {
		return nil, fmt.Errorf("setting up SigV4: %w", err)
	}
	return signing, nil
}
