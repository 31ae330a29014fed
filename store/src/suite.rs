//! What the store needs of a backend, as one suite that runs on memory, disk and MinIO.

#[path = "../../tests/uptake/minio.rs"]
mod minio;

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use uptake_schemas::{Context, Interval, ProjectId, Table, Timestamp};

use crate::{GRACE, Location, Project, Share, Store, StoreError, Transaction, s3};

pub(crate) type Objects = Arc<dyn ObjectStore>;

/// Generates three tests from each function: in memory, on disk and on MinIO.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn in_memory() {
                super::$test(std::sync::Arc::new(object_store::memory::InMemory::new())).await;
            }

            #[tokio::test]
            async fn on_disk() {
                let directory = tempfile::tempdir().unwrap();
                super::$test(crate::Store::on_disk(directory.path()).unwrap().objects()).await;
            }

            #[tokio::test]
            #[ignore = "needs MinIO"]
            async fn on_minio() {
                let (_minio, objects) = crate::suite::minio();
                super::$test(objects).await;
            }
        }
    )+};
}
pub(crate) use on_every_backend;

pub(crate) fn minio() -> (minio::Minio, Objects) {
    let minio = minio::Minio::start();
    let Ok(Location::Bucket(bucket)) = format!("s3://{}/a prefix/é", minio::BUCKET).parse() else {
        unreachable!()
    };
    let objects = s3::connect(&bucket, minio.variables()).unwrap();
    (minio, Arc::new(objects))
}

fn project(objects: &Objects) -> Project {
    Project::new(objects.clone(), &ProjectId::default())
}

async fn add_file(transaction: &mut Transaction, session: &str) {
    let time = Timestamp(1);
    let row = Context {
        server: "a".into(),
        session_id: session.into(),
        client_name: None,
        client_version: None,
        user_id: None,
        tenant_id: None,
        time,
        last_time: time,
    };
    transaction.add(&[&row], Interval::at(time), Default::default()).await.unwrap();
    transaction.flush().await.unwrap();
}

async fn sessions(project: &Project) -> Result<Vec<String>, StoreError> {
    let (transaction, mut sessions) = (Transaction::begin(project).await?, Vec::new());
    for file in transaction.files(Table::Contexts) {
        sessions.extend(
            transaction
                .read::<Context>(file, None)
                .await?
                .into_iter()
                .map(|it| it.session_id.into_string()),
        );
    }
    Ok(sessions)
}

async fn stored(project: &Project) -> Vec<Path> {
    let objects = project.objects.list(Some(&project.layout.tables()));
    objects.map_ok(|it| it.location).try_collect().await.unwrap()
}

async fn of_racing_creates_one_wins_and_its_bytes_stay(objects: Objects) {
    let path = Path::from("contested");
    let create = |number: u8| objects.put_opts(&path, vec![number].into(), PutMode::Create.into());
    let results = futures::future::join_all((0..16).map(create)).await;
    let winners = Vec::from_iter((0..16_u8).filter(|&it| results[usize::from(it)].is_ok()));
    assert_eq!(objects.get(&path).await.unwrap().bytes().await.unwrap(), winners);
}

async fn a_replaced_file_outlives_its_grace_and_no_more(objects: Objects) {
    let (project, now) = (project(&objects), Timestamp::now());
    let mut transaction = Transaction::begin(&project).await.unwrap();
    add_file(&mut transaction, "one").await;
    add_file(&mut transaction, "two").await;
    transaction.commit(now).await.unwrap();
    let files: Vec<_> = transaction.files(Table::Contexts).cloned().collect();
    transaction.merge(&files).await.unwrap();
    transaction.commit(now).await.unwrap();

    transaction.gc_retired(now + GRACE).await.unwrap();
    assert_eq!(stored(&project).await.len(), 3);
    transaction.gc_retired(now + GRACE * 2).await.unwrap();
    transaction.commit(now).await.unwrap();
    assert_eq!(stored(&project).await.len(), 1);
    assert!(project.catalog().await.unwrap().retired.is_empty());
    assert_eq!(sessions(&project).await.unwrap(), ["one", "two"]);
}

async fn only_an_old_file_that_no_commit_names_is_an_orphan(objects: Objects) {
    let (project, now, age) = (project(&objects), Timestamp::now(), crate::gc::ORPHAN_AGE);
    let mut transaction = Transaction::begin(&project).await.unwrap();
    add_file(&mut transaction, "live").await;
    transaction.commit(now).await.unwrap();
    add_file(&mut transaction, "orphan").await;

    project.gc_orphans(now + age / 2).await.unwrap();
    assert_eq!(stored(&project).await.len(), 2);
    project.gc_orphans(now + age * 2).await.unwrap();
    assert_eq!(stored(&project).await.len(), 1);
}

async fn a_copy_out_and_back_holds_the_same_and_a_lost_file_is_found(objects: Objects) {
    let (first, there, back) = (Project::in_memory(), project(&objects), Project::in_memory());
    let mut transaction = Transaction::begin(&first).await.unwrap();
    add_file(&mut transaction, "one").await;
    transaction.commit(Timestamp::now()).await.unwrap();
    first.back_up(&there, |_| {}).await.unwrap();
    there.back_up(&back, |_| {}).await.unwrap();
    assert_eq!(sessions(&back).await.unwrap(), ["one"]);
    assert!(there.verify(|_| {}).await.unwrap().faults.is_empty());

    objects.delete(&stored(&there).await[0]).await.unwrap();
    assert_eq!(there.verify(|_| {}).await.unwrap().faults.len(), 1);
    assert!(matches!(
        there.back_up(&Project::in_memory(), |_| {}).await,
        Err(StoreError::Damaged { .. })
    ));
}

async fn half_a_copy_is_known_as_such(objects: Objects) {
    let store = Store::new(objects);
    assert!(store.begin_copy().await.unwrap() && store.has_unfinished_copy().await.unwrap());
    assert!(!store.begin_copy().await.unwrap());
    store.finish_copy().await.unwrap();
    assert!(!store.has_unfinished_copy().await.unwrap());
}

async fn refiners_split_the_projects_and_take_over_from_one_that_goes(objects: Objects) {
    let store = Store::new(objects);
    let dealt = |share: Share| String::from_iter(share.of(&['a', 'b', 'c']));
    let [mut older, mut newer] = [(); 2].map(|()| store.membership(Duration::from_hours(1)));
    assert_eq!(dealt(older.heartbeat().await.unwrap()), "abc");
    assert_eq!(dealt(newer.heartbeat().await.unwrap()), "b");
    assert_eq!(dealt(older.heartbeat().await.unwrap()), "ac");
    older.leave().await.unwrap();
    assert_eq!(dealt(newer.heartbeat().await.unwrap()), "abc");
    // To this one, all others have been silent for too long.
    assert_eq!(dealt(store.membership(Duration::ZERO).heartbeat().await.unwrap()), "abc");
}

on_every_backend!(
    of_racing_creates_one_wins_and_its_bytes_stay,
    a_replaced_file_outlives_its_grace_and_no_more,
    only_an_old_file_that_no_commit_names_is_an_orphan,
    a_copy_out_and_back_holds_the_same_and_a_lost_file_is_found,
    half_a_copy_is_known_as_such,
    refiners_split_the_projects_and_take_over_from_one_that_goes,
);

#[tokio::test]
async fn a_file_that_another_uploader_changed_in_a_bucket_is_damaged() {
    let bucket: Objects = Arc::new(object_store::memory::InMemory::new());
    let open = || project(&(Arc::new(s3::S3::new(bucket.clone())) as Objects));
    let mut transaction = Transaction::begin(&open()).await.unwrap();
    add_file(&mut transaction, "one").await;
    transaction.commit(Timestamp::now()).await.unwrap();
    let (reader, path) = (open(), &stored(&open()).await[0]);
    let mut bytes = bucket.get(path).await.unwrap().bytes().await.unwrap().to_vec();

    bucket.put(path, bytes.clone().into()).await.unwrap();
    assert_eq!(sessions(&reader).await.unwrap(), ["one"]);
    let letter = bytes.windows(3).position(|it| it == b"one").unwrap();
    bytes[letter] = b'O';
    bucket.put(path, bytes.into()).await.unwrap();
    assert!(matches!(sessions(&reader).await, Err(StoreError::Damaged { .. })));
    bucket.delete(path).await.unwrap();
    assert!(matches!(sessions(&reader).await, Err(StoreError::Damaged { .. })));
}
