package worker_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// identity is a certificate and its key.
type identity struct {
	t         testing.TB
	cert, key string
	pair      tls.Certificate
}

func newAuthority(t testing.TB) identity {
	return identity{t: t}.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// issue returns an identity that is good for 127.0.0.1 and for name.
func (ca identity) issue(name string) identity {
	return ca.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
}

func (ca identity) sign(template *x509.Certificate) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(ca.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	signer := ca.pair
	if signer.Leaf == nil {
		signer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	require.NoError(ca.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(ca.t, err)
	signed := identity{
		t:    ca.t,
		cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
	signed.pair, err = tls.X509KeyPair([]byte(signed.cert), []byte(signed.key))
	require.NoError(ca.t, err)
	return signed
}

// server is the TLS of a broker that asks for no certificate.
func (ca identity) server() *tls.Config {
	clients := x509.NewCertPool()
	clients.AddCert(ca.pair.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{ca.issue("broker").pair}, ClientCAs: clients}
}
