package prometheus

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/common/config"
	"github.com/prometheus/sigv4"
)

// This file builds the HTTP transport to Prometheus from Options, which holds the user's --prometheus-* flags.

// credentials is a bearer token, or a user name and a password, or nothing.
type credentials struct{ token, username, password string }

// credentials reads the token or the password. user is the URL's user information, and may be nil.
func (o Options) credentials(user *url.Userinfo) (credentials, error) {
	token, tokenErr := readSecret(o.TokenFile)
	password, passwordErr := readSecret(o.PasswordFile)
	if err := errors.Join(tokenErr, passwordErr); err != nil {
		return credentials{}, err
	}
	if o.PasswordFile == "" {
		password, _ = user.Password()
	}
	username := cmp.Or(o.Username, user.Username())
	switch {
	case (token != "" && username != "") || (o.SigV4Region != "" && token+username != ""):
		return credentials{}, errors.New("give Prometheus only one of a token, a user name and a SigV4 region")
	case password != "" && username == "":
		return credentials{}, errors.New("--prometheus-password-file needs --prometheus-username")
	}
	return credentials{token: token, username: username, password: password}, nil
}

// readSecret returns the trimmed text of a file, or "" for no path. Package config would read the file again for
// each request. Reading it once here lets it be a pipe, and gives the client the text that it has to redact.
func readSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

// authorize returns a transport that adds the credentials to each request.
func (c credentials) authorize(next http.RoundTripper) http.RoundTripper {
	switch {
	case c.token != "":
		return config.NewAuthorizationCredentialsRoundTripper("Bearer", config.NewInlineSecret(c.token), next)
	case c.username != "":
		return config.NewBasicAuthRoundTripper(config.NewInlineSecret(c.username), config.NewInlineSecret(c.password), next)
	default:
		return next
	}
}

// secrets returns each form in which a store could repeat the credentials.
func (c credentials) secrets() []string {
	secrets := []string{c.token, c.password}
	if c.username != "" {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(c.username+":"+c.password)))
	}
	return secrets
}

// parseHeaders reads the values of --prometheus-header.
func parseHeaders(flags []string) (http.Header, error) {
	header := http.Header{}
	for i, flag := range flags {
		cut := strings.IndexAny(flag, ":=")
		if cut < 1 || strings.ContainsAny(flag[:cut], " \t") || strings.ContainsAny(flag, "\r\n") {
			return nil, fmt.Errorf("--prometheus-header number %d is not of the form Name: value", i+1)
		}
		header.Add(flag[:cut], strings.TrimSpace(flag[cut+1:]))
	}
	return header, nil
}

// withHeaders returns a transport that adds the headers to each request.
func withHeaders(header http.Header, next http.RoundTripper) http.RoundTripper {
	headers := &config.Headers{Headers: map[string]config.Header{}}
	for name, values := range header {
		headers.Headers[name] = config.Header{Values: values}
	}
	return config.NewHeadersRoundTripper(headers, next)
}

// headerSecrets returns the last word of each header's value. That leaves out a scheme, such as Bearer.
func headerSecrets(header http.Header) (secrets []string) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			if words := strings.Fields(value); len(words) > 0 {
				secrets = append(secrets, words[len(words)-1])
			}
		}
	}
	return secrets
}

// transport returns Go's default transport with the options' TLS settings and SigV4 signing.
// The transport of config.NewRoundTripperFromConfig is not used, because it never asks for compressed answers.
func (o Options) transport() (http.RoundTripper, error) {
	cert, certErr := readSecret(o.CertFile)
	key, keyErr := readSecret(o.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, fmt.Errorf("reading the client certificate and key: %w", err)
	}
	if (o.CertFile != "" || o.KeyFile != "") && (cert == "" || key == "") {
		return nil, errors.New("reading the client certificate and key: --prometheus-cert and --prometheus-key each need a PEM file")
	}
	tlsConfig, err := config.NewTLSConfig(&config.TLSConfig{
		CAFile: o.CAFile, Cert: cert, Key: config.Secret(key), InsecureSkipVerify: o.Insecure,
	})
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	if o.SigV4Region == "" {
		return transport, nil
	}
	signing, err := sigv4.NewSigV4RoundTripper(&sigv4.SigV4Config{Region: o.SigV4Region}, transport)
	if err != nil {
		return nil, fmt.Errorf("setting up SigV4: %w", err)
	}
	return signing, nil
}
