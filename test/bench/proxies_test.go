package bench

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"mcp-gateway/test/harness"
)

// The proxy has one core to itself. The load and the servers share the other.
const proxyCore, loadCore = "0", "1"

// proxy is a running program under measurement.
type proxy struct {
	*harness.Process

	b          *testing.B
	name       string
	url, admin string
}

// launch pins a program to a core, and waits until it listens. Its stderr goes to a file, as a log's would.
func launch(b *testing.B, name, core, address, dir string, command ...string) *proxy {
	b.Helper()
	log, err := os.Create(filepath.Join(dir, "stderr"))
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command("taskset", append([]string{"-c", core}, command...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, log, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	p := &proxy{Process: harness.Launch(b, cmd), b: b, name: name, url: "http://" + address + "/mcp"}
	b.Cleanup(func() {
		if text, _ := os.ReadFile(log.Name()); b.Failed() {
			b.Logf("%s: %s", name, text[max(0, len(text)-2000):])
		}
	})
	harness.WaitListening(b, address)
	return p
}

// launchWithConfig writes config to a file named so, with the address in place of LISTEN.
func launchWithConfig(b *testing.B, name, core, config string, command ...string) *proxy {
	b.Helper()
	dir, address := harness.TempDir(b), harness.FreeAddress(b)
	harness.WriteFile(b, filepath.Join(dir, "config"), strings.ReplaceAll(config, "LISTEN", address))
	return launch(b, name, core, address, dir, command...)
}

// startGateway has a refusal keep its status, since that is all that wrk looks at.
func startGateway(b *testing.B, name, config string) *proxy {
	admin := harness.FreeAddress(b)
	config = harness.Config("refusals: status\nlisten: LISTEN\nadmin: " + admin + "\n" + config)
	p := launchWithConfig(b, name, proxyCore, config, harness.Binary(b), "serve", "--config", "config")
	p.admin = "http://" + admin
	return p
}

func startNginx(b *testing.B, name, core, http string) *proxy {
	return launchWithConfig(b, name, core, `daemon off; master_process off; pid pid; error_log stderr;
events { worker_connections 12000; }
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	`+http+"\n}", "nginx", "-p", ".", "-c", "config")
}

func hostOf(url string) string { return strings.TrimSuffix(strings.TrimPrefix(url, "http://"), "/mcp") }

// startBareRelay shows what net/http costs with no work of the gateway's.
func startBareRelay(b *testing.B, url string) *proxy {
	address := harness.FreeAddress(b)
	p := launch(b, "bare net/http", proxyCore, address, b.TempDir(), harness.Build(b, "./test/testdata/barerelay"), address, hostOf(url))
	p.admin = "http://" + address
	return p
}

// startPeers starts the general-purpose proxies, which check nothing, before the server at url.
func startPeers(b *testing.B, url string) (nginx, haproxy, caddy *proxy) {
	server := hostOf(url)
	nginx = startNginx(b, "nginx", proxyCore, fmt.Sprintf(`upstream mcp { server %s; keepalive 64; keepalive_requests 100000000; }
	server { listen LISTEN; location / { proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; } }`, server))
	haproxy = launchWithConfig(b, "HAProxy", proxyCore, fmt.Sprintf(`global
	maxconn 6000
listen mcp
	bind LISTEN
	mode http
	option http-no-delay
	http-reuse always
	timeout connect 5s
	timeout client 5m
	timeout server 5m
	server one %s
`, server), "haproxy", "-db", "-f", "config")
	caddy = launchWithConfig(b, "Caddy", proxyCore, fmt.Sprintf(`{
	admin off
}
http://LISTEN {
	bind 127.0.0.1
	reverse_proxy %s {
		transport http {
			keepalive_idle_conns_per_host 64
			compression off
		}
	}
}
`, server), "caddy", "run", "--adapter", "caddyfile", "--config", "config")
	return nginx, haproxy, caddy
}

func (p *proxy) proc(file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	if err != nil {
		p.b.Fatal(err)
	}
	return string(text)
}

// cpuMicros returns the user and system time so far, without that of children.
func (p *proxy) cpuMicros() float64 {
	const tick = 10_000
	_, stat, _ := strings.Cut(p.proc("stat"), ") ")
	fields := strings.Fields(stat)
	return (number(p.b, fields[11]) + number(p.b, fields[12])) * tick
}

// bestMicros returns the CPU time of one call, in the best of seven turns of so many calls.
func (p *proxy) bestMicros(calls int, call func()) float64 {
	best := math.Inf(1)
	for range 7 {
		before := p.cpuMicros()
		for range calls {
			call()
		}
		best = min(best, (p.cpuMicros()-before)/float64(calls))
	}
	return best
}

// resident and peak return memory in KiB.
func (p *proxy) resident() float64 { return find(p.b, `VmRSS:\s*(\d+)`, p.proc("status")) }
func (p *proxy) peak() float64     { return find(p.b, `VmHWM:\s*(\d+)`, p.proc("status")) }

func find(b *testing.B, pattern, text string) float64 {
	b.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		b.Fatalf("no %s in %s", pattern, text)
	}
	return number(b, found[1])
}

func number(b *testing.B, text string) float64 {
	b.Helper()
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		b.Fatal(err)
	}
	return n
}
