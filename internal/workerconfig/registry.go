package workerconfig

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/reprise/reprise/internal/httproute"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/message"
)

// RegistrySettings is how to reach a Schema Registry, and which topics the routes use it for.
type RegistrySettings struct {
	// URL may list several, with commas between them. It is a secret since it may hold a password.
	URL      Secret `env:"SCHEMA_REGISTRY_URL"`
	Username Secret `env:"SCHEMA_REGISTRY_USERNAME"`
	Password Secret `env:"SCHEMA_REGISTRY_PASSWORD"`
	Token    Secret `env:"SCHEMA_REGISTRY_TOKEN"`
	CA       Secret `env:"SCHEMA_REGISTRY_TLS_CA"`
	Cert     Secret `env:"SCHEMA_REGISTRY_TLS_CERT"`
	Key      Secret `env:"SCHEMA_REGISTRY_TLS_KEY"`

	Topics          []string `env:"SCHEMA_REGISTRY_TOPICS"`
	SubjectStrategy string   `env:"SCHEMA_REGISTRY_SUBJECT_STRATEGY, default=topic"`
	// Codec serves Topics. Set it to transcode.New's; a program that does not links no encoder.
	Codec message.ContextCodec[[]byte] `json:"-"`
}

// Connection returns the arguments of registry.New. The transport reads secrets' files
// again for each request, so that rotation needs no restart.
func (r RegistrySettings) Connection() (urls []string, transport http.RoundTripper) {
	list, _ := r.URL.read() // Load has reported the error, and so will registry.New for lack of a URL
	urls = strings.FieldsFunc(strings.Trim(list, `"'`), func(c rune) bool { return c == ',' || c <= ' ' })
	return urls, registryTransport{r}
}

func (r RegistrySettings) tls() kafka.TLS {
	return kafka.TLS{CA: r.CA.read, Cert: r.Cert.read, Key: r.Key.read}
}

func (r RegistrySettings) authorization() (string, error) {
	token, tokenErr := r.Token.read()
	user, userErr := r.Username.read()
	password, passwordErr := r.Password.read()
	switch err := errors.Join(tokenErr, userErr, passwordErr); {
	case err != nil:
		return "", err
	case token != "":
		return "Bearer " + token, nil
	case user != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password)), nil
	default:
		return "", nil
	}
}

// registryTransport keeps no connection: a schema is fetched once, so requests are rare.
// Its field is exported so that fmt finds the secrets' Format methods.
type registryTransport struct{ Settings RegistrySettings }

func (t registryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	authorization, authErr := t.Settings.authorization()
	config, tlsErr := t.Settings.tls().Config()
	if err := errors.Join(authErr, tlsErr); err != nil {
		return nil, err
	}
	if authorization != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", authorization)
	}
	transport := http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	return transport.RoundTrip(request)
}

func (r RegistrySettings) check(p problems) {
	const name = "SCHEMA_REGISTRY_"
	urls, _ := r.Connection()
	others := len(r.Topics) > 0 || slices.ContainsFunc([]Secret{r.Username, r.Password, r.Token, r.CA, r.Cert, r.Key}, Secret.isSet)
	p.require(name+"URL", len(urls) > 0 || !others, "is required with the other "+prefix+name+" settings")
	for _, url := range urls {
		p.require(name+"URL", httproute.CheckURL(url) == nil, "takes http://host:port or https://host:port, with commas between several")
	}
	for _, topic := range r.Topics {
		p.check(name+"TOPICS", topicname.Check(topic))
	}
	p.require(name+"SUBJECT_STRATEGY", slices.Contains([]string{"", "topic", "record", "topic-record"}, strings.ToLower(r.SubjectStrategy)),
		fmt.Sprintf("%.40q is none of topic, record, topic-record", r.SubjectStrategy))
	p.require(name+"USERNAME", r.Username.isSet() || !r.Password.isSet(), "is required with "+prefix+name+"PASSWORD")
	p.require(name+"TOKEN", !r.Token.isSet() || !r.Username.isSet(), "is set, and so is "+prefix+name+"USERNAME: remove one")
	token, _ := r.Token.read()
	p.require(name+"TOKEN", httpguts.ValidHeaderFieldValue(token), "must be one line of text")
	checkPEM(p, name+"TLS_", r.CA, r.Cert, r.Key)
}
