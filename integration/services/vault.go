package services

import (
	"os"
	"os/exec"

	"github.com/hashicorp/vault/api"
)

// VaultToken is the root token of every Vault started here.
const VaultToken = "root-Hj52pLc6"

// Vault is a running development server, with KV version 2 at secret/.
type Vault struct {
	*Process
	URL string
	// Root is a client with full rights.
	Root *api.Client
}

// StartVault starts Vault, with its log under dir.
func (p *Programs) StartVault(dir string) (*Vault, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	address := FreeAddress()
	v := &Vault{URL: "http://" + address}
	var err error
	if v.Root, err = api.NewClient(&api.Config{Address: v.URL}); err != nil {
		return nil, err
	}
	v.Root.SetToken(VaultToken)
	cmd := exec.Command(p.Vault, "server", "-dev", "-dev-no-store-token", "-dev-root-token-id="+VaultToken, "-dev-listen-address="+address)
	cmd.Env = []string{"HOME=" + dir}
	if v.Process, err = Start(cmd, dir, func() error { return v.Put("ready", map[string]string{"ready": "yes"}) }); err != nil {
		return nil, err
	}
	return v, nil
}

// Put stores the fields at secret/name.
func (v *Vault) Put(name string, fields map[string]string) error {
	_, err := v.Root.Logical().Write("secret/data/"+name, map[string]any{"data": fields})
	return err
}
