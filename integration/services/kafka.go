package services

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// Kafka is a stand-in for a broker: franz-go's kfake, in this process. It
// speaks the real protocol and checks SASL PLAIN. No real broker is packaged.
type Kafka struct {
	*kfake.Cluster
	Address  string
	producer *kgo.Client
}

// StartKafka starts a broker with these topics. It accepts these users and passwords.
func StartKafka(users map[string]string, topics ...string) (*Kafka, error) {
	const producer = "producer"
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(1, topics...), kfake.EnableSASL(), kfake.Superuser("PLAIN", producer, producer)}
	for user, password := range users {
		options = append(options, kfake.Superuser("PLAIN", user, password))
	}
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		return nil, err
	}
	k := &Kafka{Cluster: cluster, Address: cluster.ListenAddrs()[0]}
	k.producer, err = kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.SASL(plain.Auth{User: producer, Pass: producer}.AsMechanism()))
	return k, err
}

// Produce sends one message.
func (k *Kafka) Produce(topic, message string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return k.producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(message)}).FirstErr()
}

// Stop ends the broker.
func (k *Kafka) Stop() {
	k.producer.Close()
	k.Close()
}
