package browser

import (
	"testing"

	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

func TestAReplicaThatFailsIsShownUntilItCatchesUp(t *testing.T) {
	t.Parallel()
	s, target := newService(t, false), testkit.NewMemoryTarget()
	replicator := testkit.Must(replica.New(t.Context(), s.log, replica.Config{To: target}))
	s.background(replicator.Run)
	check(t, replicator.Sync(t.Context()))
	b := newTab(t, s)
	b.open("")
	b.see(".totals", "Replica lag")

	target.SetUpload(testkit.Down)
	s.publish("orders", numbered(1)...)
	b.see("#app", "Replication is failing")
	b.see("#app", testkit.ErrOutage.Error())
	target.SetUpload(nil)
	b.wait(`!document.querySelector('#app').textContent.includes('Replication is failing')`)
}
