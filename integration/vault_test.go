package integration

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/hashicorp/vault/api"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

type fields = map[string]any

func vaultWrite(t *testing.T, path string, data fields) *api.Secret {
	t.Helper()
	secret, err := stack.Vault.Root.Logical().Write(path, data)
	require.NoError(t, err)
	return secret
}

// A relay stands between Sluice and a service, to watch requests or to answer in the service's place.
type relay struct {
	*httptest.Server
	// intercept returns true if it has answered.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func newRelay(t *testing.T, target string) *relay {
	t.Helper()
	to, err := url.Parse(target)
	require.NoError(t, err)
	r, proxy := &relay{}, httputil.NewSingleHostReverseProxy(to)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if intercept := r.intercept.Load(); intercept == nil || !(*intercept)(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *relay) on(intercept func(http.ResponseWriter, *http.Request) bool) {
	r.intercept.Store(&intercept)
}

func readOne(t *testing.T, s *services.Sluice) string {
	t.Helper()
	require.NoError(t, stack.S3.Put("in/one.csv", "1\n"))
	return as("loader", s.Addresses["http"]).post(t, "", "SELECT * FROM s3('s3://test/in/one.csv')").body
}

const rootLogin = "token: " + services.VaultToken

func TestSecretSources(t *testing.T) {
	vaultWrite(t, "sys/mounts/old", fields{"type": "kv", "options": fields{"version": "1"}})
	vaultWrite(t, "old/team/lake", fields{"access_key": services.LakeKey.ID, "secret_key": services.LakeKey.Secret, "ana": "from-vault"})
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("from-file\r\n"), 0o600))
	t.Setenv("READER_PASSWORD", "from-env")
	t.Setenv("VAULT_TOKEN", services.VaultToken)
	s := serve(t, rootLogin+", ", "", "vault:secret/lake", "vault:old/team/lake", "ana: {password: *password", `ana: {password: "vault:old/team/lake#ana"`,
		"reader: {password: *password", "reader: {password: env:READER_PASSWORD", "dbadmin: {password: *password", "dbadmin: {password: file:"+file)
	for user, password := range map[string]string{"ana": "from-vault", "reader": "from-env", "dbadmin": "from-file"} {
		require.Equal(t, "1\n", login{s.Addresses["http"], user, password}.run(t, "SELECT 1"))
	}
	require.Equal(t, "1\n", readOne(t, s))

	require.NoError(t, os.WriteFile(file, []byte("changed"), 0o600))
	vaultWrite(t, "old/team/lake", fields{"access_key": services.LakeKey.ID})
	eventually(t, "the changes are in use", func() bool {
		return login{s.Addresses["http"], "dbadmin", "changed"}.post(t, "", "SELECT 1").body == "1\n" &&
			strings.Contains(readOne(t, s), `vault:old/team/lake has no field "secret_key"`)
	})
	require.NotContains(t, readOne(t, s), services.LakeKey.ID)
	vaultWrite(t, "old/team/lake", fields{"access_key": services.RootKey.ID, "secret_key": services.RootKey.Secret})
	eventually(t, "the log says so, though no table uses it", func() bool { return strings.Contains(s.Log(), "new keys are in use") })
}

func TestVaultOutage(t *testing.T) {
	require.NoError(t, stack.Vault.Put("outage", services.LakeKey.Fields()))
	vault := newRelay(t, stack.Vault.URL)
	s := serve(t, stack.Vault.URL, vault.URL, "vault:secret/lake", "vault:secret/outage")
	require.Equal(t, "1\n", readOne(t, s))

	// While Vault hangs, no statement can be waiting for it.
	hanging, resume := make(chan bool, 100), make(chan bool)
	vault.on(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/outage") {
			hanging <- true
			<-resume
			http.Error(w, `{"errors": ["Vault is sealed"]}`, http.StatusServiceUnavailable)
			return true
		}
		return false
	})
	<-hanging
	require.Equal(t, "1\n", readOne(t, s))
	close(resume)
	eventually(t, "the outage is logged", func() bool { return strings.Contains(s.Log(), "Vault is sealed") })
	require.Equal(t, "1\n", readOne(t, s))

	// A secret that is withdrawn is another matter.
	_, err := stack.Vault.Root.Logical().Delete("secret/data/outage")
	require.NoError(t, err)
	vault.intercept.Store(nil)
	eventually(t, "it is out of use", func() bool { return strings.Contains(readOne(t, s), "vault:secret/outage: there is no such secret") })

	require.Contains(t, readOne(t, serve(t, stack.Vault.URL, "http://"+services.FreeAddress())), "cannot reach Vault")
}

// policyFrom returns the Vault policy that the manual gives.
func policyFrom(t *testing.T) string {
	t.Helper()
	vaultWrite(t, "sys/policies/acl/sluice", fields{"policy": manual(t, "hcl")})
	return "sluice"
}

// manual returns the block in a given language of the page on credentials.
func manual(t *testing.T, language string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/credentials.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## Least privilege")
	_, block, found := strings.Cut(section, "```"+language+"\n")
	require.True(t, found)
	block, _, _ = strings.Cut(block, "```")
	return block
}

func TestAppRoleLogsInAgain(t *testing.T) {
	vaultWrite(t, "sys/auth/approle", fields{"type": "approle"})
	vaultWrite(t, "auth/approle/role/sluice", fields{"token_policies": policyFrom(t), "token_ttl": "2s", "token_max_ttl": "3s"})
	vaultWrite(t, "auth/approle/role/sluice/role-id", fields{"role_id": "gateway"})
	id := vaultWrite(t, "auth/approle/role/sluice/secret-id", nil).Data["secret_id"]
	var mu sync.Mutex
	requests, vault := map[string]int{}, newRelay(t, stack.Vault.URL)
	vault.on(func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		requests[r.Header.Get("X-Vault-Namespace")+r.URL.Path]++
		r.Header.Del("X-Vault-Namespace") // only Vault Enterprise has them
		return false
	})
	require.NoError(t, stack.Vault.Put("forbidden", map[string]string{"ana": "x"}))
	s := serve(t, stack.Vault.URL, vault.URL, rootLogin, fmt.Sprintf("namespace: team, approle: {role_id: gateway, secret_id: %s}", id),
		"ana: {password: *password", `ana: {password: "vault:secret/forbidden#ana"`)
	eventually(t, "it has renewed its token, and replaced it twice", func() bool {
		require.Equal(t, "1\n", readOne(t, s))
		mu.Lock()
		defer mu.Unlock()
		return requests["team/v1/auth/token/renew-self"] > 0 && requests["team/v1/auth/approle/login"] > 2
	})
	require.Contains(t, as("ana", s.Addresses["http"]).post(t, "", "SELECT 1").body, "does not let it read this")
}

// Vault asks Kubernetes to review the pod's token. A stand-in answers for Kubernetes.
func TestKubernetesLogin(t *testing.T) {
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(fields{"status": fields{"authenticated": true, "audiences": []string{"vault"},
			"user": fields{"username": "system:serviceaccount:data:sluice", "uid": "1"}}})
	}))
	defer cluster.Close()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	require.NoError(t, err)
	token, err := jwt.Signed(signer).Claims(fields{"aud": []string{"vault"}, "iat": time.Now().Unix(), "nbf": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(), "sub": "system:serviceaccount:data:sluice",
		"kubernetes.io": fields{"namespace": "data", "serviceaccount": fields{"name": "sluice", "uid": "1"}}}).Serialize()
	require.NoError(t, err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte(token), 0o600))

	vaultWrite(t, "sys/auth/kubernetes", fields{"type": "kubernetes"})
	vaultWrite(t, "auth/kubernetes/config", fields{"kubernetes_host": cluster.URL, "disable_local_ca_jwt": true,
		"pem_keys": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}))})
	vaultWrite(t, "auth/kubernetes/role/gateway", fields{"bound_service_account_names": "sluice", "bound_service_account_namespaces": "data",
		"audience": "vault", "token_policies": policyFrom(t)})
	require.Equal(t, "1\n", readOne(t, serve(t, rootLogin, "kubernetes: {role: gateway, jwt: file:"+file+"}")))
}

func TestLeasedBackendAccount(t *testing.T) {
	vaultWrite(t, "sys/mounts/database", fields{"type": "database"})
	vaultWrite(t, "database/config/shop", fields{"plugin_name": "mysql-database-plugin", "allowed_roles": "readonly", "connection_url": "root@tcp(" + stack.MySQL.Address + ")/"})
	vaultWrite(t, "database/roles/readonly", fields{"db_name": "shop", "default_ttl": "3s", "max_ttl": "5s",
		"creation_statements": "CREATE USER '{{name}}'@'%' IDENTIFIED BY '{{password}}'; GRANT SELECT ON shop.* TO '{{name}}'@'%'"})
	var renewals atomic.Int64
	vault := newRelay(t, stack.Vault.URL)
	vault.on(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/v1/sys/leases/renew" {
			renewals.Add(1)
		}
		return false
	})
	s := serve(t, stack.Vault.URL, vault.URL, "{staff: ", `{ana: "vault:database/creds/readonly", staff: `)
	accounts := map[string]bool{}
	eventually(t, "three accounts have come and gone, and no login has failed", func() bool {
		text, err := as("ana", s.Addresses["mysql"]).mysqlClient("SELECT CURRENT_USER()", "-N")
		require.NoError(t, err, text)
		accounts[text] = true
		return len(accounts) == 3
	})
	require.Positive(t, renewals.Load())
}

// A fakeStore accepts the keys of a stand-in for STS, each only some time after it was issued.
// SeaweedFS cannot do that, and takes no session token that it did not make.
type fakeStore struct {
	mu     sync.Mutex
	issued map[string]time.Time
	writes int
}

const learningTime = 2 * time.Second

func (f *fakeStore) issue() (id, token string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	id = fmt.Sprint("ASIALEASED", len(f.issued))
	f.issued[id] = time.Now()
	return id, "token-of-" + id
}

func (f *fakeStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, id, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	id, _, _ = strings.Cut(id, "/")
	switch issued, known := f.issued[id]; {
	case !known || time.Since(issued) < learningTime || r.Header.Get("X-Amz-Security-Token") != "token-of-"+id:
		http.Error(w, "<Error><Code>InvalidAccessKeyId</Code></Error>", http.StatusForbidden)
	case r.Method == http.MethodPut:
		f.writes++
	case r.Method == http.MethodHead:
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
	}
}

func TestLeasedKeysAreHeldBackUntilTheyWork(t *testing.T) {
	for engine, setUp := range map[string]func(*fakeStore) (vaultURL string){
		"aws": func(f *fakeStore) string {
			sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("Action") != "AssumeRole" {
					fmt.Fprint(w, "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::1:user/vault</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>")
					return
				}
				id, token := f.issue()
				fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><AssumedRoleUser><Arn>arn:aws:sts::1:assumed-role/lake/x</Arn></AssumedRoleUser><Credentials>
					<AccessKeyId>%s</AccessKeyId><SecretAccessKey>leased-secret</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>
					</Credentials></AssumeRoleResult></AssumeRoleResponse>`, id, token, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
			}))
			t.Cleanup(sts.Close)
			vaultWrite(t, "sys/mounts/aws", fields{"type": "aws"})
			vaultWrite(t, "aws/config/root", fields{"access_key": "root", "secret_key": "root", "region": "us-east-1", "sts_endpoint": sts.URL, "sts_region": "us-east-1", "iam_endpoint": sts.URL})
			vaultWrite(t, "aws/roles/lake", fields{"credential_type": "assumed_role", "role_arns": "arn:aws:iam::1:role/lake"})
			return stack.Vault.URL
		},
		// Vault's AliCloud engine can only call Alibaba's own hosts, so a stand-in gives its reply.
		"alicloud": func(f *fakeStore) string {
			vault := newRelay(t, stack.Vault.URL)
			vault.on(func(w http.ResponseWriter, r *http.Request) bool {
				switch r.URL.Path {
				case "/v1/sys/internal/ui/mounts/alicloud/creds/lake":
					return json.NewEncoder(w).Encode(fields{"data": fields{"path": "alicloud/", "type": "alicloud"}}) == nil
				case "/v1/alicloud/creds/lake":
					id, token := f.issue()
					return json.NewEncoder(w).Encode(fields{"lease_id": "alicloud/creds/lake/" + id, "lease_duration": 2764800, "data": fields{
						"access_key": id, "secret_key": "leased-secret", "security_token": token, "expiration": time.Now().Add(time.Hour).Format(time.RFC3339)}}) == nil
				}
				return false
			})
			return vault.URL
		},
	} {
		t.Run(engine, func(t *testing.T) {
			f := &fakeStore{issued: map[string]time.Time{}}
			store := httptest.NewServer(f)
			defer store.Close()
			s := serve(t, stack.Vault.URL, setUp(f), stack.S3.URL, store.URL, "vault:secret/lake", map[string]string{"aws": "vault:aws/creds/lake",
				"alicloud": `{access_key: "vault:alicloud/creds/lake#access_key", secret_key: "vault:alicloud/creds/lake#secret_key", ` +
					`security_token: "vault:alicloud/creds/lake#security_token"}`}[engine])
			loader := as("loader", s.Addresses["http"])
			var writers errgroup.Group
			for i := range 50 {
				writers.Go(func() error {
					r, err := loader.request("", strings.NewReader(fmt.Sprintf("INSERT INTO FUNCTION s3('s3://test/exports/%d.csv') SELECT 1", i)))
					if err == nil && r.status != http.StatusOK {
						err = fmt.Errorf("%d: %s", r.status, r.body)
					}
					return err
				})
			}
			require.NoError(t, writers.Wait())
			f.mu.Lock()
			defer f.mu.Unlock()
			require.Equal(t, []int{1, 50}, []int{len(f.issued), f.writes})
			expires, err := time.Parse(time.RFC3339, strings.Split(loader.run(t, "SHOW CREDENTIALS"), "\t")[6])
			require.NoError(t, err)
			require.WithinDuration(t, time.Now().Add(time.Hour), expires, 5*time.Minute)
		})
	}
}
