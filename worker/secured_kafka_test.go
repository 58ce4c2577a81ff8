package worker_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/memory"
	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/orderflow"
	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/servers"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/internal/workerconfig"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/worker"
)

// startSecuredKafka starts a broker with an authorizer. Its plain-text listener, which the test itself uses, may do anything.
func startSecuredKafka(t *testing.T, ca identity) *servers.Kafka {
	const modules, sasl = "org.apache.kafka.common.security.", "listener.name.sasl."
	me := ca.issue("broker")
	broker, err := servers.StartKafka(t.Context(), servers.KafkaConfig{
		Listeners: map[string]string{"MUTUAL": "SSL", "SASL": "SASL_SSL"},
		Properties: map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
			"ssl.keystore.type": "PEM", "ssl.keystore.certificate.chain": me.cert, "ssl.keystore.key": me.key,
			"ssl.truststore.type": "PEM", "ssl.truststore.certificates": ca.cert,
			"listener.name.mutual.ssl.client.auth":  "required",
			sasl + "sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			sasl + "plain.sasl.jaas.config":         modules + `plain.PlainLoginModule required user_plain="` + secret + `";`,
			sasl + "scram-sha-256.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
			sasl + "scram-sha-512.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
			sasl + "oauthbearer.sasl.jaas.config":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		},
		FormatArgs: []string{
			"--add-scram", "SCRAM-SHA-256=[name=scram256,password=" + secret + "]", "--add-scram", "SCRAM-SHA-512=[name=scram512,password=" + secret + "]",
		},
		JVMFlags: []string{servers.QuickJIT},
	})
	testenv.Require(t, "Apache Kafka", err)
	t.Cleanup(broker.Close)
	return broker
}

// token is an unsigned JWT, whose claims the broker's stock validator checks.
func token(subject string, life time.Duration) string {
	encode, expiry := base64.RawURLEncoding.EncodeToString, time.Now().Add(life).Unix()
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"exp":%d,"note":%q}`, subject, expiry, secret)) + "."
}

func tokenServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		client, password, _ := request.BasicAuth()
		if password != secret || request.FormValue("grant_type") != "client_credentials" || request.FormValue("scope") != "read write" {
			http.Error(response, "no client has the secret "+password+request.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		response.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(response, `{"access_token":%q,"expires_in":3600}`, token(client, time.Hour))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// secured is a payment service whose topics exist, and which has the rights that docs/security.md lists.
type secured struct {
	*workertest.Rig
	step *orderflow.Step
}

func secure(t *testing.T, broker *servers.Kafka, user string, onPosted ...kadm.ACLOperation) secured {
	rig := workertest.New(t, broker.Brokers(), memory.New().Open, memory.URL)
	s, service, admin := secured{rig, rig.Flow().Payment}, rig.Name("payment"), rig.Admin()
	provision(t, rig.Config("payment"))
	workers := peer.Topic(rig.ControlTopic())
	s.grant(admin, user,
		kadm.NewACLs().Groups(service).Operations(kadm.OpRead),
		kadm.NewACLs().Topics(s.step.From.Name(), wire.RedriveTopic(service), rig.ControlTopic(), workers).Operations(kadm.OpRead),
		kadm.NewACLs().Topics(service+".dead", workers, protocol.ResultsTopic(rig.ControlTopic())).Operations(kadm.OpWrite),
		kadm.NewACLs().Topics(s.step.To.Name()).Operations(onPosted...),
	)
	return s
}

func (s secured) grant(admin *kadm.Client, user string, grants ...*kadm.ACLBuilder) {
	t, rig := s.T, s.Rig
	for _, grant := range grants {
		created, err := admin.CreateACLs(t.Context(), grant.Allow("User:"+user).AllowHosts().ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
		rig.Await("the broker knows the rights", func() bool {
			described, err := admin.DescribeACLs(t.Context(), grant)
			require.NoError(t, err)
			known := 0
			for _, result := range described {
				known += len(result.Described)
			}
			return known == len(created)
		})
	}
}

// payAndReplay returns the result of replaying a payment that it has had handled.
func (s secured) payAndReplay(settings []string) replay.Result {
	s.StartWith(s.Config("payment", settings...), s.step.Handler())
	s.Produce(workertest.Record(s.step.From.Name(), "pay-1", "a", `{"order":"a"}`))
	s.AwaitCommitted("payment", s.step.From.Name(), 1)
	s.Command(fmt.Sprintf(`{"type":"replay","service":%q,"causation_ids":["pay-1"]}`, s.Name("payment")))
	return s.FinalResults(1)[0]
}

func TestOnASecuredApacheKafka(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	broker, me := startSecuredKafka(t, ca), ca.issue("mutual")
	at := func(listener string, settings ...string) []string {
		return append(settings, "KAFKA_BROKERS="+broker.Listeners[listener], "KAFKA_TLS_CA="+ca.cert)
	}
	grant := func(clientSecret string) []string {
		return at("SASL", "KAFKA_SASL_MECHANISM=OAUTHBEARER", "KAFKA_OAUTH_TOKEN_URL="+tokenServer(t), "KAFKA_OAUTH_CLIENT_ID=granted",
			"KAFKA_OAUTH_CLIENT_SECRET="+clientSecret, "KAFKA_OAUTH_SCOPES=read, write", "KAFKA_OAUTH_EXTENSIONS=logicalCluster=lkc-1")
	}
	tokenFile := func(token string, settings ...string) []string {
		return at("SASL", append(settings, "KAFKA_SASL_MECHANISM=OAUTHBEARER", "KAFKA_OAUTH_TOKEN_FILE="+file(t, token+"\n"))...)
	}

	for user, settings := range map[string][]string{
		"CN=mutual": at("MUTUAL", "KAFKA_TLS_CERT_FILE="+file(t, me.cert), "KAFKA_TLS_KEY_FILE="+file(t, me.key)),
		"plain":     at("SASL", login(workerconfig.Plain, "plain", secret)...),
		"scram256":  at("SASL", login(workerconfig.Scram256, "scram256", secret)...),
		"scram512":  at("SASL", login(workerconfig.Scram512, "scram512", secret)...),
		"granted":   grant(secret),
		"mounted":   tokenFile(token("mounted", time.Hour)),
	} {
		t.Run("the least rights are enough for "+user, func(t *testing.T) {
			t.Parallel()
			s := secure(t, broker, user, kadm.OpWrite, kadm.OpDescribeConfigs)
			assert.Equal(t, 1, s.payAndReplay(settings).Resent)
			assert.NotEmpty(t, s.Consume(s.step.To.Name(), 2)[1].Replay.ID)
			assert.NotContains(t, s.Log.String(), "level=WARN", "a worker that may create nothing runs on what is there")

			s.Produce(workertest.Record(s.step.From.Name(), "pay-2", "b", "no JSON"))
			assert.Equal(t, "pay-2", s.DeadLetters("payment", 1)[0].ID)
			assert.NotContains(t, s.Log.String(), secret)

			producer, err := cluster(t, s.Config("payment", settings...).Settings.Kafka.Brokers[0], settings...).Connect(t.Context())
			require.NoError(t, err)
			defer producer.Close()
			lag, err := producer.Lag(t.Context(), s.Name("payment"), s.step.From.Name())
			require.NoError(t, err)
			assert.Contains(t, lag, s.step.From.Name())
			assert.ErrorIs(t, producer.Send(t.Context(), message.Record{Topic: s.step.From.Name()}), kerr.TopicAuthorizationFailed, "the authorizer is at work")
			assert.ErrorIs(t, producer.Send(t.Context(), message.Record{Topic: s.ControlTopic()}), kerr.TopicAuthorizationFailed, "a worker may not command")
		})
	}

	t.Run("a loss is found with the least rights, and repaired with one more", func(t *testing.T) {
		t.Parallel()
		s := secure(t, broker, "auditor", kadm.OpWrite, kadm.OpDescribeConfigs)
		config := s.Config("payment", tokenFile(token("auditor", time.Hour), "LEASE_TTL=2s", "AUDIT=repair")...)
		s.grant(s.Admin(), "auditor", kadm.NewACLs().Topics(s.step.From.Name()).Operations(kadm.OpWrite, kadm.OpDescribeConfigs))
		s.StartWith(config, s.step.Handler()).Stop()
		poster := s.StartWith(s.Config("order", tokenFile(token("auditor", time.Hour), "LEASE_TTL=2s")...))
		replaytest.Deposit(s.Rig, poster.Store(), message.Topic[[]byte](s.step.From.Name()), 1)
		s.Lose(s.step.From.Name())
		s.StartWith(config, s.step.Handler())
		s.AwaitLog("could not write to " + wire.RedriveTopic(s.Name("payment")))
		s.grant(s.Admin(), "auditor", kadm.NewACLs().Topics(wire.RedriveTopic(s.Name("payment"))).Operations(kadm.OpWrite))
		s.AwaitLog("lost messages have arrived")
	})

	t.Run("the first version's rights still wake the leader, and the audit says what it lacks", func(t *testing.T) {
		t.Parallel()
		s := secure(t, broker, "elder", kadm.OpWrite, kadm.OpDescribeConfigs)
		denial := kadm.NewACLs().Topics(peer.Topic(s.ControlTopic())).Operations(kadm.OpAll).Deny("User:elder").DenyHosts()
		_, err := s.Admin().CreateACLs(t.Context(), denial.ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
		s.grant(s.Admin(), "elder", kadm.NewACLs().Topics(s.ControlTopic()).Operations(kadm.OpWrite))
		config := s.Config("payment", tokenFile(token("elder", time.Hour), "SWEEP_INTERVAL=1h")...)
		s.StartWith(config, s.step.Handler())
		client := replaytest.Client(s.Rig, "payment")
		_, err = s.Connect(config).Store().Deposit(t.Context(), message.Topic[[]byte](s.step.To.Name()).New("a", nil))
		require.NoError(t, err)
		s.Consume(s.step.To.Name(), 1)
		assert.Contains(t, string(s.Consume(s.ControlTopic(), 1)[0].Body), `"wake"`)
		s.Await("the status names the topic", func() bool {
			services, err := client.Status(t.Context(), s.Name("payment"))
			return err == nil && strings.Contains(fmt.Sprint(services[0].Status), peer.Topic(s.ControlTopic())+" cannot be used")
		})
	})

	t.Run("without DescribeConfigs a replay leaves the topic out, and says so", func(t *testing.T) {
		t.Parallel()
		result := secure(t, broker, "blind", kadm.OpWrite).payAndReplay(tokenFile(token("blind", time.Hour)))
		assert.Equal(t, [2]int{1, 0}, [2]int{result.Matched, result.Resent})
		assert.Equal(t, 1, result.LeftOut["cleanup_policy_hidden"])
	})

	t.Run("the least rights still show that a topic is missing", func(t *testing.T) {
		t.Parallel()
		s := secure(t, broker, "checker", kadm.OpWrite)
		config, dead := s.Config("payment", tokenFile(token("checker", time.Hour))...), s.Name("payment.dead")
		require.NotContains(t, fmt.Sprint(worker.Check(t.Context(), config)), dead)
		_, err := s.Admin().DeleteTopic(t.Context(), dead)
		require.NoError(t, err)
		s.Await("it is missed", func() bool {
			return strings.Contains(fmt.Sprint(worker.Check(t.Context(), config)), dead+": it does not exist")
		})
		err = worker.Provision(t.Context(), config, func(step boxes.Step) error { return step.Apply(t.Context()) })
		assert.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	})

	t.Run("the right to create is enough to provision", func(t *testing.T) {
		t.Parallel()
		rig := workertest.New(t, broker.Brokers(), memory.New().Open, memory.URL)
		admin := rig.Admin()
		grant := kadm.NewACLs().Topics(rig.Prefix).Operations(kadm.OpCreate).Allow("User:creator").AllowHosts().ResourcePatternType(kadm.ACLPatternPrefixed)
		_, err := admin.CreateACLs(t.Context(), grant)
		require.NoError(t, err)
		rig.Await("the broker knows the right", func() bool {
			described, err := admin.DescribeACLs(t.Context(), grant)
			require.NoError(t, err)
			return len(described[0].Described) == 1
		})
		config := rig.Config("payment", tokenFile(token("creator", time.Hour))...)
		assert.Len(t, provision(t, config), 5)
		assert.Empty(t, provision(t, config))
		rig.Await("the topics exist", func() bool { return len(worker.Check(t.Context(), rig.Config("payment"))) == 0 })
	})

	t.Run("a wrong credential stops the start, and is not shown", func(t *testing.T) {
		t.Parallel()
		const wrong = secret + "-wrong"
		for _, settings := range [][]string{
			at("SASL", login(workerconfig.Plain, "plain", wrong)...), at("SASL", login(workerconfig.Scram512, "scram512", wrong)...),
		} {
			_, err := worker.New(t.Context(), workertest.New(t, nil, memory.New().Open, memory.URL).Config("payment", settings...))
			require.ErrorIs(t, err, kerr.SaslAuthenticationFailed)
			assert.ErrorContains(t, err, "authenticating with")
			assert.NotContains(t, err.Error(), secret)
		}
		expired := token("mounted", -time.Hour)
		for explanation, settings := range map[string][]string{"the server answered 401": grant(wrong), "invalid_token": tokenFile(expired)} {
			err := ping(t, cluster(t, broker.Listeners["SASL"], settings...))
			require.ErrorContains(t, err, explanation)
			assert.NotContains(t, err.Error(), secret)
			assert.NotContains(t, err.Error(), strings.Split(expired, ".")[1])
		}
		assert.Error(t, ping(t, cluster(t, broker.Listeners["MUTUAL"], at("MUTUAL")...)), "it has no certificate")
	})
}
