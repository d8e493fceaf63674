package conn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"

	"github.com/redlock-run/redlock-run/internal/textfile"
)

// TLS says whom to trust, and how to prove who we are.
type TLS struct {
	// CA is a PEM file of authorities to trust in place of the system's.
	// Cert and Key are the PEM files of a client certificate. All three are read as a
	// [Secret]'s file is; while they are unusable, the last good ones serve.
	CA, Cert, Key string
	// ServerName is the name to expect, if not the one that was dialled.
	ServerName string
	// Insecure accepts any certificate, so whoever can intercept the connection gets the password.
	Insecure bool
	// Config, if set, is cloned, and the fields above then override its own.
	Config *tls.Config
}

// maxPEM leaves room for a bundle of every public authority.
const maxPEM = 4 << 20

// pems is what the files of a TLS hold.
type pems struct{ ca, cert, key string }

// certificates keeps a tls.Config as fresh as its files.
type certificates struct {
	TLS

	mu     sync.Mutex
	pems   pems
	config *tls.Config
}

// refresh keeps the previous config if it fails.
func (c *certificates) refresh() (*tls.Config, error) {
	pems, err := c.read()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || c.config != nil && pems == c.pems {
		return c.config, err
	}
	config, err := c.parse(pems)
	if err == nil {
		c.pems, c.config = pems, config
	}
	return c.config, err
}

func (t TLS) read() (p pems, err error) {
	if (t.Cert == "") != (t.Key == "") {
		return p, errors.New("a client certificate and its key go together, but only one was given")
	}
	read := func(what, path string) (text string) {
		if path != "" && err == nil {
			if text, err = textfile.ReadUpTo(path, maxPEM); err != nil {
				err = fmt.Errorf("cannot read the %s: %w", what, err)
			}
		}
		return text
	}
	p = pems{read("CA file", t.CA), read("client certificate", t.Cert), read("client certificate's key", t.Key)}
	return p, err
}

func (t TLS) parse(p pems) (*tls.Config, error) {
	config := cmp.Or(t.Config, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	config.ServerName = cmp.Or(t.ServerName, config.ServerName)
	if config.ClientSessionCache == nil { // a resumed handshake spares the server its signature
		config.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	}
	if t.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(p.ca)) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(p.cert), []byte(p.key))
		if err != nil {
			return nil, fmt.Errorf("cannot load the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// IsInsecure reports whether the server is reached over TLS, but its certificate is not checked.
func (s *Server) IsInsecure() bool {
	return s.tls && (s.certificates.Insecure || s.unverified && s.certificates.CA == "")
}

// tlsFor returns the config for a new connection to addr.
func (s *Server) tlsFor(addr string) *tls.Config {
	latest, _ := s.certificates.refresh() // a renewal may be half written, and Open has seen a good one
	config := latest.Clone()
	config.ServerName = cmp.Or(config.ServerName, s.expectedName(addr))
	switch {
	case s.IsInsecure():
		config.InsecureSkipVerify = true
	case s.certificates.CA != "" && s.certificates.Config == nil:
		config.InsecureSkipVerify = true // in favour of the next line
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if err := verifyPrivate(state.PeerCertificates, config.RootCAs, config.ServerName); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		}
	case config.RootCAs == nil && !config.InsecureSkipVerify:
		go preloadSystemRoots()
	}
	return config
}

// preloadSystemRoots uses the wait for the server's certificate, since parsing
// them takes as long as a round trip to another region.
var preloadSystemRoots = sync.OnceFunc(func() {
	runtime.Gosched()            // other connections say hello first
	_, _ = x509.SystemCertPool() // the handshake finds them, or the error, in the package's cache
})

// expectedName is the name that was dialled. Sentinel and Cluster often announce
// bare IP addresses; those nodes must carry the name that the URL gave.
func (s *Server) expectedName(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	named, _, _ := net.SplitHostPort(s.addrs[0])
	if net.ParseIP(host) != nil && net.ParseIP(named) == nil && !slices.Contains(s.addrs, addr) {
		return named
	}
	return host
}

// verifyPrivate checks a chain as crypto/tls does, except that a certificate with
// no alternative names may match by its Common Name. Private CAs still issue those.
func verifyPrivate(chain []*x509.Certificate, roots *x509.CertPool, name string) error {
	leaf, intermediates := *chain[0], x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	verified, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	if err != nil {
		return err
	}
	hasNames := len(leaf.DNSNames)+len(leaf.IPAddresses)+len(leaf.URIs)+len(leaf.EmailAddresses) > 0
	if !hasNames && !slices.ContainsFunc(verified[0], limitsNames) { // Verify applies no limit to a Common Name
		if ip := net.ParseIP(leaf.Subject.CommonName); ip != nil {
			leaf.IPAddresses = []net.IP{ip}
		} else {
			leaf.DNSNames = []string{leaf.Subject.CommonName}
		}
	}
	return leaf.VerifyHostname(name)
}

func limitsNames(ca *x509.Certificate) bool {
	return len(ca.PermittedDNSDomains)+len(ca.ExcludedDNSDomains)+len(ca.PermittedIPRanges)+len(ca.ExcludedIPRanges) > 0
}
