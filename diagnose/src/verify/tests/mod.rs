//! `verify` on a mock of a kind cluster: a script answers for Docker's client and for the nodes' programs, and `MockStore` for their stores.

mod mends;
mod mock;
mod mock_store;

use loadproof_model::{Error, exit::Exit};

use self::mock::Mock;
use super::Question;

#[tokio::test]
async fn local_only_keeps_what_the_host_has_and_what_no_node_pulls() {
    let mock = Mock::default().on_host("app:v1", "amd64").on_both("app:v1", "amd64");
    let manifests = mock.pod("[{image: 'app:v1'}, {image: postgres}]");
    let question = Question { manifests, local_only: true, ..Question::default() };
    let verified = mock.verify(&question).await.unwrap();
    assert_eq!((verified.answer.exit(), verified.left_out), (Exit::Success, vec!["postgres".to_owned()]));
    assert_eq!(verified.answer.warnings, [""; 0], "an image that is left out is not warned of");

    mock.pod("[{image: 'app:v1'}, {image: 'typo:v1', imagePullPolicy: Never}, {image: 'localhost/unbuilt:v1'}]");
    let mends = mock.verify(&question).await.unwrap().mends;
    assert_eq!(Vec::from_iter(mends.iter().map(|mend| &*mend.image)), ["localhost/unbuilt:v1", "typo:v1"]);

    mock.pod("[{image: postgres}]");
    let error = mock.verify(&question).await.err().unwrap();
    assert!(matches!(&error, Error::CouldNotTell(why) if why.contains("leaves nothing to check")), "{error}");
}

#[tokio::test]
async fn more_names_than_one_argument_holds_are_checked() {
    let images: Vec<String> = (0..350).map(|index| format!("example.test/{}{index}:v1", "a".repeat(200))).collect();
    let mock = images.iter().fold(Mock::default(), |mock, name| mock.on_both(name, "amd64"));
    let verified = mock.verify(&Question { images, any_content: true, ..Question::default() }).await.unwrap();
    assert_eq!((verified.answer.exit(), verified.table.images.len()), (Exit::Success, 350), "{:?}", verified.answer);
}
