package main

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestRenewedCertificatesAreReadAgain(t *testing.T) {
	t.Parallel()
	ours, renewed := testkit.NewCertificate(t), testkit.NewCertificate(t)
	server, addr := testkit.StartTLSServer(t, ours)
	c := newClient(t, "rediss://"+addr).withCertificate(ours)
	holder := c.hold("--ttl", "20s")
	standby := c.queue("--ttl", "1h")

	// The server reads the same files, so from its restart on, only the new ones pass.
	server.Kill()
	for from, to := range map[string]string{renewed.CA: ours.CA, renewed.Cert: ours.Cert, renewed.Key: ours.Key} {
		testkit.Must(t, os.Rename(from, to))
	}
	server.Start()
	awaitValue(c, server, holder.token)
	holder.Finish()
	awaitJob(standby).Finish()
}

func TestLastGoodCertificateServesWhileItsFileIsBad(t *testing.T) {
	t.Parallel()
	ours := testkit.NewCertificate(t)
	server, addr := testkit.StartTLSServer(t, ours)
	c := newClient(t, "rediss://"+addr).withCertificate(ours)
	holder := c.hold("--ttl", "3s")
	testkit.Must(t, os.Truncate(ours.Key, 10))
	killConnections(server)
	awaitRenewals(t, server, c.key, 2*time.Second)
	holder.Finish()
}

func TestCredentialsFromPipes(t *testing.T) {
	t.Parallel()
	ours := testkit.NewCertificate(t)
	server, addr := testkit.StartTLSServer(t, ours, "requirepass s3cr3t")
	c := newClient(t, "rediss://"+addr)
	run := fmt.Sprintf(`exec "$RUN" -k "$KEY" --password-file <(echo s3cr3t) --tls-ca <(cat %q) --tls-cert <(cat %q) --tls-key <(cat %q) `,
		ours.CA, ours.Cert, ours.Key)
	c.startScript(run + "doctor").ExpectExit(0)
	holder := awaitJob(c.startScript(run + `--ttl 3s -- "$PROBE" hold`))
	killConnections(server)
	awaitRenewals(t, server, c.key, 2*time.Second)
	holder.Finish()
}

func TestURLsAsProvidersPrintThem(t *testing.T) {
	t.Parallel()
	const password = "a+b/c="
	certificate := testkit.NewCertificate(t)
	_, addr := testkit.StartTLSServer(t, certificate, "tls-auth-clients no", "requirepass "+password)
	azure := addr + ",password=" + password + ",ssl=True,abortConnect=False"
	c := newClient(t, azure).withEnv("REDLOCK_TLS_CA=" + certificate.CA)
	c.mustRun("acquire", "--for", "1m")
	contains(t, c.mustRun("-r", azure, "status"), "--redis "+addr+",ssl=True,abortConnect=False")
	c.withRedis("rediss://:a+b%2Fc=@" + addr + "/0?ssl_cert_reqs=required&family=0&protocol=3").expectBusy()
}

func TestTTLFromEachSource(t *testing.T) {
	c := onSharedServer(t).withEnv("REDLOCK_TTL=1h")
	for want, args := range map[time.Duration][]string{
		time.Hour:     nil,
		2 * time.Hour: {"--config", c.writeFile("REDLOCK_TTL = 2h\n", 0o600)},
		3 * time.Hour: {"--ttl", "3h"},
	} {
		holder := c.hold(args...)
		left, _ := strconv.Atoi(sharedServer.Do("ttl", c.key))
		equal(t, "the lease", (time.Duration(left) * time.Second).Round(time.Hour), want)
		holder.Finish()
	}
	c.mustRun("--local", t.TempDir(), "--", "true")
}
