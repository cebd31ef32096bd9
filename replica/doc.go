// Package replica ships every commit of a Log to a directory or a bucket, and restores a store from there.
//
//	target := replica.Dir("/mnt/other-disk/orders") // or one from package replica/s3
//	_, err := replica.Restore(ctx, target, "data", replica.RestoreOptions{IfMissing: true})
//	store, err := brock.Open("data", brock.Options{})
//	replicator, err := replica.New(ctx, store, replica.Config{To: target})
//	go func() { stopped <- replicator.Run(ctx) }()
//
// A publish does not wait for the upload. [Replicator.Sync] does. The replica of an encrypted store is encrypted.
package replica
